"""Scores BART's labels or summaries beside a baseline that learns no weights."""

import argparse
import json
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from importlib import import_module
from itertools import groupby
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

Scores = dict[str, dict[str, float]]  # by system, then by metric
ROUGES = {"rouge1": "ROUGE-1", "rouge2": "ROUGE-2", "rougeL": "ROUGE-L"}


class Sentence(NamedTuple):
    words: list[str]
    labels: list[str]


def _library(module: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        sys.exit(f"error: this score needs {module}; run pip install 'gtrans-plugin[scores]'")


def read_lines(path: Path) -> list[str]:
    return path.read_text("utf-8").removesuffix("\n").split("\n")


def read_conll(path: Path) -> list[Sentence]:
    """Reads a word and its label from each line. A blank line ends a sentence."""
    rows = [line.split() for line in read_lines(path)]
    sentences = (list(group) for has_word, group in groupby(rows, key=bool) if has_word)
    return [Sentence([row[0] for row in one], [row[-1] for row in one]) for one in sentences]


def entities(found: Path, reference: Path, training: Path) -> Scores:
    """The baseline gives each word its commonest label in the training file."""
    metrics, wanted, tagged = _library("seqeval.metrics"), read_conll(reference), read_conll(found)
    if [one.words for one in tagged] != [one.words for one in wanted]:
        sys.exit(f"error: {found} and {reference} do not have the same words")
    seen: dict[str, Counter[str]] = defaultdict(Counter)
    for sentence in read_conll(training):
        for word, label in zip(sentence.words, sentence.labels, strict=True):
            seen[word][label] += 1
    commonest = {word: labels.most_common(1)[0][0] for word, labels in seen.items()}
    systems = {
        "BART": [one.labels for one in tagged],
        "each word's commonest label": [[commonest.get(word, "O") for word in one.words] for one in wanted],
    }
    scorers = {"F1": metrics.f1_score, "precision": metrics.precision_score, "recall": metrics.recall_score}
    truth = [one.labels for one in wanted]
    return {
        system: {name: 100 * score(truth, labels, zero_division=0) for name, score in scorers.items()}
        for system, labels in systems.items()
    }


def classes(found: Path, reference: Path, training: Path) -> Scores:
    """The baseline is the commonest of the training labels."""
    metrics, labels, truth = _library("sklearn.metrics"), read_lines(found), read_lines(reference)
    ((commonest, _),) = Counter(read_lines(training)).most_common(1)
    return {
        system: {
            "Matthews": metrics.matthews_corrcoef(truth, guesses),
            "accuracy": 100 * metrics.accuracy_score(truth, guesses),
        }
        for system, guesses in {"BART": labels, "the commonest label": [commonest] * len(truth)}.items()
    }


def summaries(found: Path, reference: Path, papers: Path) -> Scores:
    """The mean F-measure, with stemming. The baseline is the first sentence of each of SciTLDR's `papers`."""
    scorer = _library("rouge_score.rouge_scorer").RougeScorer(list(ROUGES), use_stemmer=True)
    truth = read_lines(reference)
    first_sentences = [json.loads(line)["source"][0] for line in read_lines(papers)][: len(truth)]

    def rouge(lines: Sequence[str]) -> dict[str, float]:
        each = [scorer.score(*pair) for pair in zip(truth, lines, strict=True)]
        return {title: 100 * fmean(one[name].fmeasure for one in each) for name, title in ROUGES.items()}

    return {"BART": rouge(read_lines(found)), "the first sentence": rouge(first_sentences)}


def main() -> None:
    kinds: dict[str, Callable[..., Scores]] = {kind.__name__: kind for kind in (entities, classes, summaries)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kind", choices=kinds)
    parser.add_argument("found", type=Path, help="BART's output")
    parser.add_argument("reference", type=Path)
    parser.add_argument("baseline", type=Path, help="what the baseline is made from")
    args = parser.parse_args()
    for system, scores in kinds[args.kind](args.found, args.reference, args.baseline).items():
        print(
            f"{system}:",
            ", ".join(f"{name} {value:.{3 if name == 'Matthews' else 2}f}" for name, value in scores.items()),
        )


if __name__ == "__main__":
    main()
