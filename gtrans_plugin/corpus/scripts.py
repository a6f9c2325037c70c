"""Tells which script a text is written in."""

import unicodedata
from collections import Counter
from functools import cache

LATIN, EAST_ASIAN = "LATIN", "CJK"
_MIXED_IN_ONE_TEXT = ("HIRAGANA", "KATAKANA", "KATAKANA-HIRAGANA", "HANGUL", "IDEOGRAPHIC", "BOPOMOFO")


@cache
def script_of(character: str) -> str | None:
    """The first word of a letter's name in Unicode. What is no letter, or serves any script, has none."""
    plain = unicodedata.normalize("NFKC", character)[0]
    if not (character.isalpha() and plain.isalpha()) or character == "\N{MICRO SIGN}":
        return None
    script = unicodedata.name(plain, "MODIFIER").partition(" ")[0]
    return None if script == "MODIFIER" else EAST_ASIAN if script in _MIXED_IN_ONE_TEXT else script


def count_scripts(text: str) -> Counter[str]:
    return Counter(filter(None, map(script_of, text)))


def main_script(text: str) -> str | None:
    """Text in any script has names and commands in Latin letters, so those count for a quarter."""
    counts = count_scripts(text)
    return max(counts, key=lambda script: counts[script] / (4 if script == LATIN else 1), default=None)
