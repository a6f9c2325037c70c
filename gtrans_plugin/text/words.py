"""Words in any script, and marks that are no part of them."""

from itertools import takewhile
from unicodedata import normalize

import regex

from .lines import tidy

# Scripts that are written without spaces. Each of their characters counts as a word.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}ー"
SPACED_LETTER = rf"[[\p{{L}}\p{{N}}]--[{UNSPACED}]]"
# A word with its accents and joiners, or else one character as a reader sees it.
TOKEN = regex.compile(rf"{SPACED_LETTER}(?:{SPACED_LETTER}|[\p{{M}}\u200c\u200d])*|(?=\S)\X", regex.V1)

_UNSPACED_CHARACTER = regex.compile(rf"[{UNSPACED}\u3000-\u303f\uff01-\uff65]")  # with their punctuation
_HAN = regex.compile(r"\p{Han}")
_SYLLABLE = regex.compile(r"[\p{Hangul}\p{Ethiopic}]")
_BREAK_HINTS = regex.compile("[\u00ad\u200b\u2060\ufeff]")  # soft hyphen, zero-width space, two kinds of word joiner
_DIRECTION_MARKS = regex.compile("[\u061c\u200e\u200f\u202a-\u202e\u2066-\u2069]")


def is_unspaced(character: str) -> bool:
    return bool(_UNSPACED_CHARACTER.match(character))


def space_between(before: str, after: str) -> str:
    """What joins two pieces of text: a space, unless one is empty or they meet in a script without spaces."""
    return " " if before and after and not (is_unspaced(before[-1]) or is_unspaced(after[0])) else ""


def without_break_hints(line: str) -> str:
    """A tidy line without the marks that say where it may be broken."""
    return line if line.isprintable() else tidy(_BREAK_HINTS.sub("", line))


def without_layout_marks(line: str) -> str:
    """The line with its accents composed, and without the marks that only guide layout. Its spaces stay."""
    return normalize("NFC", line if line.isprintable() else _BREAK_HINTS.sub("", _DIRECTION_MARKS.sub("", line)))


def size_of(text: str) -> float:
    """A length that is about the same in every language, in which a Chinese character is worth three letters."""
    return len(text) if text.isascii() else len(text) + 2 * len(_HAN.findall(text)) + len(_SYLLABLE.findall(text))


def shared_start(first: str, second: str) -> int:
    """How many letters two words start with in common, in any case."""
    pairs = zip(first.casefold(), second.casefold(), strict=False)
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def as_source(text: str) -> str:
    """What a model reads of a line: tidy, and without marks that only guide layout. Joiners are spelling, and stay."""
    return tidy(without_layout_marks(text))
