"""The sign before a menu's key, as in `_File` and `E&xit`. The model sees the label without it."""

from collections.abc import Sequence
from typing import NamedTuple

import regex

from ..text.spans import mark
from ..text.words import is_unspaced
from .segment import Piece

LONGEST_LABEL = 8  # words; an underscore in a longer text, or in a full sentence, is an identifier's

_WORD = r"""(?<![^\s>("'])(?:{})(?=[.…:?!,)"']*(?:[\s<]|$))"""
_LETTERS = r"[\p{L}\p{M}'\u2019/-]{0,40}"
_SMALL = r"[\p{Ll}\p{M}'\u2019-]"
# Between two capitals, as in `R&D`, an ampersand is a word. An entity ends in a semicolon, which ends no word here.
_AMPERSAND = regex.compile(_WORD.format(rf"{_LETTERS}(?!(?<=\p{{Lu}})&\p{{Lu}})(?P<sign>&)\p{{L}}{_LETTERS}"))
_UNDERSCORE = regex.compile(
    _WORD.format(rf"(?P<sign>_)(?:\p{{Lu}}{_SMALL}+|OK)|\p{{Lu}}{_SMALL}*(?P<sign>_)\p{{Ll}}{_SMALL}*")
)
_APPENDED = regex.compile(r"(?<=[^\x00-\x7f] ?)\((?P<sign>[&_])[A-Z]\)")  # as Chinese and Japanese write it
_UNCLEAR = regex.compile(r"^\p{Lu}.* _\p{Ll}+(?![\w(])")
_ENDING = regex.compile(r"(?r)[\s.…:\uff1a]*$")


class Accelerator(NamedTuple):
    sign: str
    key: str
    is_only_sign: bool  # in its label, so that any other in a translation would be taken for one more


def without_accelerator(pieces: Sequence[Piece]) -> tuple[Sequence[Piece], Accelerator | None]:
    """A label has one key, so several candidates are none."""
    text = _text(pieces)
    if "&" not in text and "_" not in text:
        return pieces, None
    patterns = [_APPENDED, _AMPERSAND, *([_UNDERSCORE] if _is_label(text) else [])]
    texts = [(index, piece) for index, piece in enumerate(pieces) if isinstance(piece, str)]
    for pattern in patterns:
        found = [(index, match) for index, piece in texts for match in pattern.finditer(piece)]
        if len(found) == 1:
            index, match = found[0]
            start, end = match.span() if pattern is _APPENDED else match.span("sign")
            bare = [*pieces[:index], match.string[:start] + match.string[end:], *pieces[index + 1 :]]
            return bare, Accelerator(match["sign"], match.string[match.end("sign")], text.count(match["sign"]) == 1)
    return pieces, None


def may_have_accelerator(pieces: Sequence[Piece]) -> bool:
    """`Show _hidden files` is spelled just as `Show _private members` is."""
    return "_" in (text := _text(pieces)) and _is_label(text) and bool(_UNCLEAR.match(text))


def with_accelerator(pieces: Sequence[Piece], accelerator: Accelerator) -> list[Piece]:
    """The key stays if the translation has its letter. Otherwise it is the first letter. No field or code gets it."""
    sign, key, is_only_sign = accelerator
    result = [one.replace(sign, 2 * sign) if is_only_sign and isinstance(one, str) else one for one in pieces]
    texts = {index: piece for index, piece in enumerate(result) if isinstance(piece, str)}
    letters = [
        (text[at].lower() != key.lower(), text[at - 1 : at].isalpha(), index, at)
        for index, text in texts.items()
        for gap in mark(text).gaps()
        for at in range(*gap)
        if text[at].isalpha() and not is_unspaced(text[at]) and text[at - 1 : at] != sign
    ]
    if letters:
        *_, index, at = min(letters)
        result[index] = texts[index][:at] + sign + texts[index][at:]
        return result
    last = result.pop() if isinstance(result[-1], str) else ""
    end = _ENDING.search(str(last)).start()
    return [*result, f"{str(last)[:end]}({sign}{key.upper()}){str(last)[end:]}"]


def _text(pieces: Sequence[Piece]) -> str:
    return "".join(piece for piece in pieces if isinstance(piece, str))


def _is_label(text: str) -> bool:
    is_sentence = text.rstrip().endswith(".") and not text.rstrip().endswith("...")
    return len(text.split()) <= LONGEST_LABEL and "\n" not in text and not is_sentence
