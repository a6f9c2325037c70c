"""Numbers in a text, whichever way its language writes them: `1.000,5`, `1,000.5`, `١٢` or `three`."""

import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache

import regex
from unicode_rbnf import FormatPurpose, RbnfEngine
from unicode_rbnf.engine import RbnfError

from .words import is_unspaced

LONGEST_SPELLED = 12  # digits

_GROUP_MARK = r"[.,'\u2019 \u00a0\u202f\u066c]"
_NUMBER = regex.compile(
    r"(?P<sign>(?<![^\s(])[-\u2212])?(?<!\d)(?:"
    r"\d++(?:[-/]\d++){2,}+"  # a date or a telephone number
    rf"|(?P<grouped>(?!0)\d{{1,3}}+(?:(?:,\d\d(?=,))*+{_GROUP_MARK}\d{{3}}(?!\d))++)(?:[.,\u066b](?P<part>\d++))?+(?![.,]\d)"
    r"|\d++(?:[.,:\u066b]\d++)*+)"
)
DIGIT = regex.compile(r"\d")
_DIGITS = regex.compile(r"\d+")
_AFTERNOON = regex.compile(r" ?p\.? ?m\b", regex.IGNORECASE)
_MYRIADS = "万萬亿億兆千百만억"


@dataclass(frozen=True)
class Number:
    """`text[start:end]`. Its `values` are its readings, in ASCII digits with a point between their parts."""

    start: int
    end: int
    text: str
    values: tuple[str, ...]
    is_scaled: bool  # East Asian languages count in ten thousands, so only the leading digits can be compared

    def equals(self, other: "Number") -> bool:
        if self.is_scaled or other.is_scaled:
            return self.values[0].replace(".", "").strip("0") == other.values[0].replace(".", "").strip("0")
        return any(value in other.values for value in self.values)

    def times_spelled(self, text: str, language: str | None) -> int:
        """How often a text has the number in words."""
        pattern = _spelled(self.values[0], language)
        return len(pattern.findall(text.casefold())) if pattern else 0


def find_numbers(text: str) -> list[Number]:
    numbers = []
    for found in _NUMBER.finditer(text):
        if found["grouped"]:
            parts = ["".join(_DIGITS.findall(found["grouped"])), *filter(None, [found["part"]])]
        else:
            parts = _DIGITS.findall(found[0])
        parts = [part if part.isascii() else "".join(str(unicodedata.decimal(one)) for one in part) for part in parts]
        values = _readings(parts, bool(_AFTERNOON.match(text, found.end())))
        signed = tuple(f"-{value}" for value in values) if found["sign"] else values
        is_scaled = found.end() < len(text) and text[found.end()] in _MYRIADS
        numbers.append(Number(found.start(), found.end(), found[0], signed, is_scaled))
    return numbers


def knows_number_words(language: str | None) -> bool:
    return _engine(language) is not None


def _readings(parts: list[str], is_afternoon: bool) -> tuple[str, ...]:
    if len(parts) == 3 and sorted(map(len, parts))[1:] in ([1, 4], [2, 4]):  # each country orders a date its own way
        return (" ".join(sorted(part.lstrip("0") for part in parts)),)
    if len(parts) == 2 and len(parts[0]) <= 2:  # a time may start with a zero
        parts = [str(int(parts[0])), parts[1]]
    if len(parts) == 2 and parts[1] == "00":
        parts = parts[:1]
    if is_afternoon and len(parts[0]) <= 2:
        return ".".join(parts), ".".join([str(int(parts[0]) + 12), *parts[1:]])
    return (".".join(parts),)


@cache
def _engine(language: str | None) -> RbnfEngine | None:
    return RbnfEngine.for_language(language) if language in RbnfEngine.get_supported_languages() else None


@lru_cache(4096)
def _spelled(value: str, language: str | None) -> regex.Pattern[str] | None:
    """Matches each of CLDR's cardinal and ordinal forms of a whole number."""
    engine = _engine(language)
    if engine is None or not value.isdecimal() or len(value) > LONGEST_SPELLED or value != str(int(value)):
        return None
    forms: set[str] = set()
    for purpose in (FormatPurpose.CARDINAL, FormatPurpose.ORDINAL):
        with suppress(RbnfError, ValueError):
            forms.update(engine.format_number(int(value), purpose).text_by_ruleset.values())
    words = sorted({form.casefold().replace("\u00ad", "") for form in forms if form}, key=len, reverse=True)
    if not words:
        return None
    pattern = "|".join(map(regex.escape, words))
    return regex.compile(pattern if is_unspaced(words[0][0]) else rf"(?<![\w-])(?:{pattern})(?!\w)")
