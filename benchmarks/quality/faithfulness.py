"""Judges a translation's numbers and fields. It is simpler than the product's checks, and shares no code with them."""

import re
from collections import Counter
from contextlib import suppress
from functools import cache

from unicode_rbnf import FormatPurpose, RbnfEngine
from unicode_rbnf.engine import RbnfError

FIELD = re.compile(
    r"%(?:\d+\$)?[-+#0]*(?:\d+|\*)?(?:\.(?:\d+|\*(?:\d\$)?))?(?:ll|[hlz])?[a-zA-Z%]|\{\w*\}|</?\w[\w-]*>"
)
GROUP_MARK = re.compile(r"(?<=\d)[., \u00a0\u202f](?=\d{3}(?!\d))")


def has_numbers_or_fields(text: str) -> bool:
    return bool(FIELD.search(text) or re.search(r"\d", text))


def is_faithful(source: str, result: str, languages: tuple[str, str]) -> bool:
    """The two have the same fields, and each has the other's runs of digits, in digits or in words."""
    fields = [Counter(re.sub(r"\d+\$", "", field) for field in FIELD.findall(text)) for text in (source, result)]
    own, found = (Counter(_digits(FIELD.sub(" ", text))) for text in (source, result))
    are_written = all(_is_spelled(number, result, languages[1]) for number in own - found)
    are_read = all(_is_spelled(number, source, languages[0]) for number in found - own)
    return fields[0] == fields[1] and are_written and are_read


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
