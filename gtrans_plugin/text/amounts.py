"""How a language writes an amount, by CLDR: its decimal mark, and its words for millions and more."""

from dataclasses import dataclass
from functools import cache

import regex

SCALES = ("1000000", "1000000000", "1000000000000")
_SHAPE = regex.compile(r"(?P<whole>[1-9]\d{0,2}(?:(?P<mark>\D)\d{3}(?:(?P=mark)\d{3})*)|\d+)", regex.ASCII)


@dataclass(frozen=True)
class Notation:
    decimal_mark: str
    group_mark: str
    scale_words: dict[str, str]  # the plural for each of `SCALES` that has a word
    scale_pattern: regex.Pattern[str]  # any form of such a word, in the group `s` and the scale

    def read(self, number: str) -> tuple[str, str] | None:
        """The digits before and after the decimal mark, or None where a reader would find no such number."""
        whole, _, fraction = number.partition(self.decimal_mark)
        if not _SHAPE.fullmatch(whole) or not (fraction or "0").isdecimal():
            return None
        return "".join(filter(str.isdecimal, whole)), fraction

    def write(self, whole: str, fraction: str, is_grouped: bool) -> str:
        digits = regex.sub(r"\B(?=(?:\d{3})+$)", self.group_mark, whole) if is_grouped else whole
        return digits + self.decimal_mark + fraction if fraction else digits


@cache
def notation(language: str | None) -> Notation | None:
    """None for a language that CLDR does not know."""
    from babel import Locale, localedata, numbers

    if not (language and localedata.exists(language)):
        return None
    locale = Locale.parse(language)
    words = {}
    forms: list[str] = []
    for scale in SCALES:
        own = [
            _word(plural.get(scale)) for style in locale.compact_decimal_formats.values() for plural in style.values()
        ]
        if plural := _word(locale.compact_decimal_formats.get("long", {}).get("other", {}).get(scale)):
            words[scale] = plural
            choices = "|".join(map(regex.escape, sorted({word for word in own if len(word) > 2}, key=len)[::-1]))
            forms.insert(0, rf"(?P<s{scale}>{choices})")  # the larger first, for `mil millones`
    pattern = regex.compile(rf"\b(?:{'|'.join(forms) or '(?!)'})\p{{L}}{{0,3}}\b", regex.IGNORECASE)
    return Notation(numbers.get_decimal_symbol(locale), numbers.get_group_symbol(locale), words, pattern)


def _word(form: object) -> str:
    """The word of a form such as `0 million`. One such as `000万` counts otherwise, and has none."""
    found = regex.fullmatch(r"0\s(\p{L}[\p{L}\p{M} ]*).*", getattr(form, "pattern", ""))
    return found[1] if found else ""
