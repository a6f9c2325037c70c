"""What survives a vocabulary, paragraphs, copied spans and a glossary."""

import argparse
import logging
import random
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from sacrebleu import corpus_bleu

from gtrans_plugin import Translator
from gtrans_plugin.corpus.placeholder_examples import Lexicon, Range
from gtrans_plugin.store.vocabulary import load_codec
from gtrans_plugin.text.glossary import Glossary, occurrences
from gtrans_plugin.text.lines import read_lines

from .. import inputs
from ..paths import public_corpus
from ..store import Store

_MODEL = "It is on Multi30k de-en, test 2016, with `gtrans_tiny` after 4 epochs and one seed."
TABLES = {
    "text-vocabulary": "NTREX (Federmann et al. 2022) goes through one vocabulary of 8,000 subwords and back.",
    "text-paragraphs": f"Each five sentences of the test set are joined into a line. {_MODEL}",
    "text-spans": f"""One generated span goes into each sentence and its reference, at words that translate each other.
        A span is beside the right word if its neighbour on either side is the reference's. A taught model was prepared
        with `--placeholders`, which adds 11% to its updates. {_MODEL}""",
    "text-glossary": f"""The terms are the rare nouns of the test set, each with the words of a reference. A taught
        model was prepared with `--placeholders`. {_MODEL}""",
}
Rows = tuple[list[str], list[list[str]]]  # a table's header, and its rows
# Each kind's way to mark or replace a word, with a number to make it unique. They are generated, not from users.
SPANS: dict[str, Callable[[str, int], tuple[str, list[str]]]] = {
    "link": lambda word, n: (span := f"https://example.org/p/{n}?a=1", [span]),
    "e-mail address": lambda word, n: (span := f"info{n}@example.org", [span]),
    "`{field}`": lambda word, n: (span := f"{{name_{n}}}", [span]),
    "unknown word": lambda word, n: (span := ["Łukasz", "Þórður", "Δημήτρης", f"{n} €"][n % 4], [span]),
    "emoji": lambda word, n: (f"{word} {(span := ['🐕', '👩🏽‍🚒', '🇩🇪', '❤️'][n % 4])}", [span]),
    "tags": lambda word, n: (f"<b>{word}</b>", ["<b>", "</b>"]),
}
RARE = 30  # a glossary's terms are in at most so many training sentences


class Multi30k:
    """Test 2016, and `gtrans_tiny` with and without lessons."""

    def __init__(self) -> None:
        self.sources, self.references = inputs.sentences("test_2016_flickr")
        self.pairs = list(zip(self.sources, self.references, strict=True))
        self.train = list(zip(*inputs.sentences("train"), strict=True))
        taught = inputs.multi30k("multi30k-taught", *inputs.GERMAN_TO_ENGLISH, "--vocab-size", 4000, "--placeholders")
        # Placeholders make an epoch longer, so that model is also saved after the other's number of updates.
        checkpoints = inputs.four_epochs("gtrans", taught, "--save-interval-updates 1116")
        self.models = {
            "not taught": (inputs.multi30k() / "data", inputs.four_epochs("gtrans") / "checkpoint4.pt"),
            "taught": (taught / "data", checkpoints / "checkpoint4.pt"),
            "taught, as many updates": (taught / "data", checkpoints / "checkpoint_4_1116.pt"),
        }

    def links(self) -> Iterator[tuple[tuple[str, ...], list[tuple[Range, Range]]]]:
        """Each test pair, with the words that translate each other in it."""
        lexicon = Lexicon([*self.pairs, *self.train])
        return ((pair, lexicon.links(index)) for index, pair in enumerate(self.pairs))


def bleu(translations: list[str], references: list[str]) -> str:
    return f"{corpus_bleu(translations, [references]).score:.2f}"


def vocabulary_table() -> Rows:
    files = sorted(public_corpus("ntrex").glob("*.gz"))
    texts = {path.name.split(".")[1]: list(read_lines(path)) for path in files}
    rows = []
    for rule in ("nfc", "nfkc"):
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "all.xx").write_text(
                "".join(f"{one}\n" for lines in texts.values() for one in lines), "utf-8"
            )
            flags = ["--trainpref", f"{scratch}/all", "--vocab-size", 8000, "--normalization", rule]
            inputs.call("gtrans", "prepare", "--source-lang", "xx", *flags, "--destdir", f"{scratch}/data")
            codec = load_codec(Path(scratch, "data"), None)
        changed = (
            sum(codec.decode(ids) != line for ids, line in zip(codec.encode(lines), lines, strict=True))
            for lines in texts.values()
        )
        rows.append([f"`{rule}`", *(f"{count:,}" for count in changed)])
    return ["Lines of 1,997 that change", *texts], rows


def paragraph_table(corpus: Multi30k) -> Rows:
    def in_fives(lines: list[str]) -> list[str]:
        return [" ".join(lines[start : start + 5]) for start in range(0, len(lines), 5)]

    whole, split = (Translator(*corpus.models["not taught"], split_sentences=on, checks=False) for on in (False, True))
    outputs = {
        "each sentence alone, then joined": in_fives(whole.translate(corpus.sources)),
        "`--split-sentences`": split.translate(in_fives(corpus.sources)),
        "`--no-split-sentences`": whole.translate(in_fives(corpus.sources)),
    }
    rows = [[name, bleu(lines, in_fives(corpus.references))] for name, lines in outputs.items()]
    return ["Five sentences to a line", "BLEU"], rows


def span_table(corpus: Multi30k) -> Rows:
    """One span in each sentence, at the same word of the source and the reference."""
    choose, cases = random.Random(1).choice, []
    for number, (pair, links) in enumerate((pair, links) for pair, links in corpus.links() if links):
        make = list(SPANS.values())[number % len(SPANS)]
        marked = []
        for text, (start, end) in zip(pair, choose(links), strict=True):
            replacement, spans = make(text[start:end], number // len(SPANS))
            marked.append(text[:start] + replacement + text[end:])
        cases.append((*marked, spans))
    sources, references, wanted = map(list, zip(*cases, strict=True))

    rows = []
    for name, copies in (("not taught", False), *((name, True) for name in corpus.models)):
        translator = Translator(*corpus.models[name], copy_spans=copies, split_sentences=False, checks=copies)
        outputs = translator.translate(sources)
        once = [output.count(span) == 1 for output, spans in zip(outputs, wanted, strict=True) for span in spans]
        placed = [
            any(one == other for one, other in zip(_neighbours(output, span), _neighbours(right, span), strict=True))
            for output, right, spans in zip(outputs, references, wanted, strict=True)
            for span in spans
        ]
        shares = [f"{sum(each) / len(each):.1%}" for each in (once, placed)]
        clean = bleu(translator.translate(corpus.sources), corpus.references)
        rows.append([name if copies else "`--no-copy-spans`", *shares, bleu(outputs, references), clean])
    return [f"{len(once):,} spans", "Exactly once", "Beside the right word", "BLEU", "BLEU on clean text"], rows


def _neighbours(text: str, span: str) -> tuple[object, object]:
    """The words before and after the span. One that is absent has neighbours that equal no others."""
    before, found, after = text.lower().partition(span.lower())
    return (before.split()[-1:], after.split()[:1]) if found else (object(), object())


def glossary_table(corpus: Multi30k) -> Rows:
    """The terms are rare words with their translation in the references, as a translator's glossary would have."""
    seen = [word for source, _ in corpus.train for word in set(source.replace(",", " ").rstrip(".").split())]
    counts = Counter(seen)
    terms: dict[str, str] = {}
    for pair, links in corpus.links():
        for link in links:
            term, translation = (text[start:end] for text, (start, end) in zip(pair, link, strict=True))
            if term.istitle() and counts[term] <= RARE:
                terms.setdefault(term, translation)
    glossary = Glossary(((0, *pair) for pair in terms.items()), "the glossary")
    wanted = [[span.output for span in glossary.find(source)] for source in corpus.sources]

    rows = []
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".tsv") as file:
        file.writelines(f"{term}\t{translation}\n" for term, translation in [("de", "en"), *terms.items()])
        file.flush()
        for name, model in list(corpus.models.items())[:2]:
            row = [name]
            for path in (None, file.name):
                outputs = Translator(*model, glossary=path, split_sentences=False).translate(corpus.sources)
                used = [
                    any(occurrences(one, output)) for output, each in zip(outputs, wanted, strict=True) for one in each
                ]
                row += [f"{sum(used):,}", bleu(outputs, corpus.references)]
            rows.append(row)
    return [f"{len(used):,} terms", "Used", "BLEU", "Used, with `--glossary`", "BLEU"], rows


def main() -> None:
    with_models = {"paragraphs": paragraph_table, "spans": span_table, "glossary": glossary_table}
    parts = ["vocabulary", *with_models]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    args = parser.parse_args()
    logging.basicConfig(level=logging.WARNING, force=True)
    store = Store.of(__file__, TABLES)
    for part in args.parts:
        store.record(f"text-{part}", *(with_models[part](Multi30k()) if part in with_models else vocabulary_table()))


if __name__ == "__main__":
    main()
