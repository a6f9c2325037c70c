"""Judges a translation's numbers, names and fields, more simply than the product's checks, and apart from them."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

from unicode_rbnf import FormatPurpose, RbnfEngine
from unicode_rbnf.engine import RbnfError

FIELD = re.compile(
    r"%(?:\d+\$)?[-+#0]*(?:\d+|\*)?(?:\.(?:\d+|\*(?:\d\$)?))?(?:ll|[hlz])?[a-zA-Z%]|\{\w*\}|</?\w[\w-]*>"
)
GROUP_MARK = re.compile(r"(?<=\d)[., \u00a0\u202f](?=\d{3}(?!\d))")
WORD = re.compile(r"[^\W\d_]+")
INNER_WORD = re.compile(r"[^.!?:\s]\s+[\"“„«(]?(?=([^\W\d_]{2,}))")  # one that starts no sentence


def has_numbers_or_fields(text: str) -> bool:
    return bool(FIELD.search(text) or re.search(r"\d", text))


def is_faithful(source: str, result: str, languages: tuple[str, str]) -> bool:
    """The two have the same fields, and each has the other's runs of digits, in digits or in words."""
    fields = [Counter(re.sub(r"\d+\$", "", field) for field in FIELD.findall(text)) for text in (source, result)]
    own, found = (Counter(_digits(FIELD.sub(" ", text))) for text in (source, result))
    are_written = all(_is_spelled(number, result, languages[1]) for number in own - found)
    are_read = all(_is_spelled(number, source, languages[0]) for number in found - own)
    return fields[0] == fields[1] and are_written and are_read


def kept_shares(sources: Sequence[str], references: Sequence[str], results: Sequence[str]) -> dict[str, float | None]:
    """Returns the percentage of names and of numbers that the results keep, of those that their references keep."""

    def share(in_source: Callable[[str], list], in_target: Callable[[str], list]) -> float | None:
        wanted = kept = 0
        for source, reference, result in zip(sources, references, results, strict=True):
            shared = Counter(in_source(source)) & Counter(in_target(reference))
            wanted, kept = wanted + shared.total(), kept + (shared & Counter(in_target(result))).total()
        return round(100 * kept / wanted, 1) if wanted else None

    return {"names": share(_names, WORD.findall), "numbers": share(_digits, _digits)}


def _names(text: str) -> list[str]:
    return [word for word in INNER_WORD.findall(text) if word[0].isupper()]


def _digits(text: str) -> list[int]:
    """The zeros of `9.00` and of `05` are a matter of style."""
    return [int(run) for run in re.findall(r"\d+", GROUP_MARK.sub("", text)) if run != "00"]


def _is_spelled(number: int, text: str, language: str) -> bool:
    return any(re.search(rf"\b{re.escape(word)}\b", text, re.IGNORECASE) for word in _words(number, language))


@cache
def _words(number: int, language: str) -> list[str]:
    words: list[str] = []
    for purpose in (FormatPurpose.CARDINAL, FormatPurpose.ORDINAL):
        with suppress(RbnfError, ValueError):
            words += RbnfEngine.for_language(language).format_number(number, purpose).text_by_ruleset.values()
    return words
