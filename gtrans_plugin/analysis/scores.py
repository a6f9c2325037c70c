"""sacreBLEU's scores for several systems: whole, by sentence length, and against the first system."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from sacrebleu.metrics import CHRF, TER

from ..text.bleu import bleu_for, is_unspaced_text
from ..text.words import TOKEN
from .metrics import USUAL_METRICS
from .significance import p_value

BAND_STARTS = (0, 10, 20, 30, 40, 50)  # in words
RESAMPLES = 1000
SEED = 12345  # sacreBLEU's
CHUNK_LINES = 500


def count_steps(systems: int, lines: int, runs: int | None = None, metrics: Sequence[str] = USUAL_METRICS) -> int:
    """What the numbers that `evaluate_runs` gives to its `progress` add up to. `runs` are those of all systems."""
    resampled = len(metrics) * RESAMPLES if systems > 1 else 0
    return len({"BLEU", *metrics}) * (runs or systems) * lines + resampled


def evaluate(
    systems: Mapping[str, list[str]], references: list[str], sources: list[str] | None = None, **options: Any
) -> dict[str, Any]:
    """Scores systems of one run each, as `evaluate_runs` does."""
    return evaluate_runs({name: [lines] for name, lines in systems.items()}, references, sources, **options)


def evaluate_runs(
    systems: Mapping[str, Sequence[list[str]]],
    references: list[str],
    sources: list[str] | None = None,
    *,
    more_references: Sequence[list[str]] = (),
    metrics: Sequence[str] = USUAL_METRICS,
    language: str | None = None,
    progress: Callable[[int], object] = lambda steps: None,
    **bleu_options: Any,
) -> dict[str, Any]:
    """A system's score is the mean of its runs'. A p-value is of the difference from the first system.

    Lengths are the sources', or else the references'. `language` is the references', and chooses BLEU's tokeniser. A
    blank line in `more_references` is no reference.
    """
    bleu, is_unspaced = bleu_for(references, language, **bleu_options), is_unspaced_text(references)
    known: dict[str, Any] = {
        "BLEU": bleu,
        "chrF": CHRF(lowercase=bleu.lowercase),
        "chrF++": CHRF(lowercase=bleu.lowercase, word_order=2),
        "TER": TER(normalized=is_unspaced, asian_support=is_unspaced),  # it ignores case, by sacreBLEU's default
    }
    every = [references, *([line or None for line in lines] for lines in more_references)]
    counts = {
        name: [np.stack([_counts(known[name], lines, every, progress) for lines in runs]) for runs in systems.values()]
        for name in dict.fromkeys(["BLEU", *metrics])
    }
    results: list[dict[str, Any]] = [{"name": name, "runs": len(runs)} for name, runs in systems.items()]
    for name in metrics:
        scores = _resampled(known[name], counts[name], RESAMPLES if len(systems) > 1 else 0, progress)
        for at, (result, own) in enumerate(zip(results, scores, strict=True)):
            result[name] = round(float(own[0].mean()), 2)
            if result["runs"] > 1:
                result[f"{name} sd"] = round(float(own[0].std(ddof=1)), 2)
                result[f"{name} by run"] = [round(score, 2) for score in own[0].tolist()]
            if at and (p := p_value(scores[0], own)) is not None:
                result[f"{name} p"] = round(p, 4)
        known[name].num_refs = len(every) if all(all(lines) for lines in more_references) else -1  # -1 reads `var`

    measured = sources or references
    count_words = TOKEN.findall if is_unspaced_text(measured) else str.split
    bands = np.digitize([len(count_words(line)) for line in measured], BAND_STARTS) - 1
    rows = {_band_name(band): np.flatnonzero(bands == band) for band in np.unique(bands)}
    for result, runs in zip(results, counts["BLEU"], strict=True):
        result["BLEU by length"] = {
            band: round(sum(_score(bleu, totals) for totals in runs[:, chosen].sum(axis=1)) / len(runs), 2)
            for band, chosen in rows.items()
        }
    signatures = {name: str(known[name].get_signature()) for name in metrics}
    sentences = {band: len(chosen) for band, chosen in rows.items()}
    return {"systems": results, "signatures": signatures, "sentences by length": sentences}


def _counts(metric: Any, lines: list[str], references: list[Any], progress: Callable[[int], object]) -> np.ndarray:
    """[lines, counts], which add up to a corpus's. A few lines at a time: their n-grams take much memory."""
    parts = []
    for start in range(0, len(lines), CHUNK_LINES):
        chunk = slice(start, start + CHUNK_LINES)
        parts.append(np.array(metric._extract_corpus_statistics(lines[chunk], [one[chunk] for one in references])))
        progress(len(parts[-1]))
    return np.concatenate(parts).astype(np.float64)


def _score(metric: Any, totals: np.ndarray) -> float:
    return metric._compute_score_from_stats(totals.tolist()).score


def _resampled(
    metric: Any, counts: Sequence[np.ndarray], resamples: int, progress: Callable[[int], object]
) -> list[np.ndarray]:
    """Each system's [runs, lines, counts] -> its scores [1 + resamples, runs]. The draws are sacreBLEU's."""
    random, lines = np.random.default_rng(SEED), counts[0].shape[1]
    scores = [np.empty((1 + resamples, len(runs))) for runs in counts]
    for at in range(1 + resamples):
        times_drawn = np.bincount(random.choice(lines, lines), minlength=lines) if at else np.ones(lines)
        for own, runs in zip(scores, counts, strict=True):
            own[at] = [_score(metric, totals) for totals in times_drawn.astype(np.float64) @ runs]
        progress(bool(at))
    return scores


def _band_name(band: int) -> str:
    start, *later = BAND_STARTS[band:]
    return f"{start}-{later[0] - 1}" if later else f"{start}+"
