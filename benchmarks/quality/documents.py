"""Whether a document's inline markup comes out whole, and around the right words."""

import argparse
import gzip
import json
import re
import statistics
from collections.abc import Sequence
from html import escape
from typing import Any

import sacrebleu
from lxml import etree  # type: ignore[import-untyped]

from gtrans_plugin import Translator
from gtrans_plugin.documents import read_document

from ..paths import public_corpus
from ..store import Store
from .faithful import model_folder

TABLES = {
    "markup": """The 2,000 English help strings of `ende_en_dev` (Hashimoto et al. 2019) are translated as one XLIFF
        file, by the ONNX export of the model that was trained for 8 minutes on Debian's German catalogues. The shares
        of strings count only those with tags. Tags match if the result is well-formed and has the source's elements,
        each inside the same parent. An element counts as right if no other run of the result's words is nearer, by
        chrF, to what the reference has in that element, or if it differs from the nearest run only in punctuation. It
        is exact if it holds the reference's very words, which also takes a right translation. The row "by position"
        translates each string without its tags, and puts them as far into the result as they were into the source."""
}
LONGEST_EXTRA = 3  # words by which a run that is tried may be longer than the element, in the result or the reference

_WORD = re.compile(r"\w+")
_CHRF = sacrebleu.CHRF()


def strings(language: str) -> list[str]:
    data = gzip.decompress((public_corpus("software") / f"ende_{language}_dev.json.gz").read_bytes())
    return [text for _, text in sorted(json.loads(data)["text"].items())]


def tree(text: str) -> Any:
    try:
        return etree.fromstring(f"<s>{text}</s>")
    except etree.XMLSyntaxError:
        return None


def plain(text: str) -> str:
    return re.sub(r"</?\w+/?>", "", text)


def as_xliff(sources: Sequence[str]) -> str:
    marked = (re.sub(r"</\w+>", "</g>", re.sub(r"<(\w+)(/?)>", r'<g ctype="\1"\2>', text)) for text in sources)
    units = "".join(f"<trans-unit><source>{text}</source></trans-unit>\n" for text in marked)
    return f"<xliff><file>{units}</file></xliff>"


def targets(xliff: bytes) -> list[str]:
    """Each target, with the names that its elements had in the strings."""

    def content(element: Any) -> str:
        inner = (
            f"<{one.get('ctype')}>{content(one)}</{one.get('ctype')}>{escape(one.tail or '', False)}" for one in element
        )
        return escape(element.text or "", False) + "".join(inner)

    return [content(target) for target in etree.fromstring(xliff).iter("target")]


def structure(root: Any) -> Any:
    return None if root is None else (root.tag, sorted(map(structure, root)))


def words(element: Any) -> list[str]:
    return _WORD.findall("".join(element.itertext()).casefold())


def wraps_the_right_words(element: Any, result: Any, wanted: list[str]) -> bool:
    """Whether the element is where the result comes nearest to the `wanted` words."""

    def likeness(run: list[str]) -> float:
        return _CHRF.sentence_score(" ".join(run), [" ".join(wanted)]).score

    own, every = words(element), words(result)
    if own == wanted:
        return True
    sizes = range(max(min(len(own), len(wanted)) - LONGEST_EXTRA, 1), max(len(own), len(wanted)) + LONGEST_EXTRA + 1)
    runs = (every[start : start + size] for size in sizes for start in range(len(every) - size + 1))
    score = likeness(own)
    return score > 0 and all(likeness(run) <= score for run in runs)


def figures(sources: Sequence[str], results: Sequence[str], references: Sequence[str]) -> dict[str, float]:
    matching, right, exact = [], [], []
    for source, result, reference in (map(tree, row) for row in zip(sources, results, references, strict=True)):
        if not len(source):
            continue
        matching.append(structure(result) == structure(source))
        for wanted in reference.iterdescendants():
            # Of elements with one name, any may be the reference's, since their order can change.
            found = [] if result is None else list(result.iter(wanted.tag))
            if words(wanted):
                exact.append(any(words(one) == words(wanted) for one in found))
                right.append(exact[-1] or any(wraps_the_right_words(one, result, words(wanted)) for one in found))
    chrf = _CHRF.corpus_score(list(map(plain, results)), [list(map(plain, references))]).score
    shares = {"matching": matching, "right": right, "exact": exact}
    counts = {"strings": len(matching), "elements": len(right), "chrF": chrf}
    return {name: 100 * statistics.mean(share) for name, share in shares.items()} | counts


def measure() -> dict[str, dict[str, float]]:
    sources, references = strings("en"), strings("de")
    translator = Translator(model_folder("software", "onnx", True))
    document = read_document(as_xliff(sources), "xliff", ("en", "de"))
    data, segments = translator.translate_document(document)
    bare = [re.sub(r"</?g\d+>|<x\d+/>", "", text) for text in document.segments]
    again = iter(translator.translate([text for text, one in zip(bare, segments, strict=True) if text != one.source]))
    without_tags = [one.text if text == one.source else next(again) for text, one in zip(bare, segments, strict=True)]
    systems = {"`gtrans translate`": data, "by position": document.write(without_tags)}
    return {name: figures(sources, targets(xliff), references) for name, xliff in systems.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--again", action="store_true", help="measure again what is stored")
    store = Store.of(__file__, TABLES, again=parser.parse_args().again)
    found = store.measured("ende_dev", measure)
    first = next(iter(found.values()))
    header = [
        f"Matching tags, of {first['strings']} strings",
        f"Around the right words, of {first['elements']} elements",
    ]
    rows = [
        [name, *(f"{one[key]:.1f}%" for key in ("matching", "right", "exact")), f"{one['chrF']:.1f}"]
        for name, one in found.items()
    ]
    store.record("markup", ["", *header, "Exact", "chrF without tags"], rows)


if __name__ == "__main__":
    main()
