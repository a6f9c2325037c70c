"""A stretch of a document as the model is given it, and the way from any translation back to sound markup.

A format hands over pieces: text, and codes that stand for its own markup. The model's side sees a pair of codes as
`<g1>` and `</g1>`, a code that is a word of the sentence as `{x2}`, and any other as `<x3/>`. Whatever comes back,
each code is in the result once, pairs nest as they did, and all the rest is text.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Literal

import regex

from ..text.layout import ends_sentence, has_letters
from ..text.words import UNSPACED

Kind = Literal["open", "close", "word", "mark", "wrap", "break", "gap"]

_SYMBOL = r"</?g\d+>|<x\d+/>|\{x\d+\}"
_SYMBOL_APART = regex.compile(f"({_SYMBOL})")
# A word, a run of spaces, or one character of a script without spaces together with the marks that follow it.
_ATOM = regex.compile(rf" +|[{UNSPACED}][\p{{M}}\p{{Po}}\p{{Pe}}]*|[^ {UNSPACED}]+")
_CONTROL = regex.compile("[\0-\x08\x0b-\x1f\x7f\x85\u2028\u2029\ufffe\uffff\ud800-\udfff]")
_LAST_WORD = regex.compile(r"(?r)(?<!\S)\p{Ll}+$")
_BUNDLE = object()  # the name of a code that only holds other pieces together
CAPITAL_NOUNS = ("de", "lb")


@dataclass(frozen=True, eq=False)
class Code:
    """Markup among the words. `value` is the format's own, and an `open` pairs with a `close` of the same `name`.

    A `word` has a place in the grammar, as a command's name has, and a `mark` has none. A `wrap` is a line's end that
    only stands for a space, and a `gap` parts two texts. A `break` is a line's end that readers see: it counts as a
    wrap if the sentence goes on, and otherwise as a gap.
    """

    kind: Kind
    value: Any
    name: object = None
    spelling: str = ""  # as a memory has it, if the value is no text

    @classmethod
    def around(cls, element: Any, start: str = "", end: str = "") -> tuple["Code", "Code"]:
        """The two ends of a tree's element. No other pair can cross them."""
        return cls("open", element, element, start), cls("close", element, element, end)

    @property
    def is_element(self) -> bool:
        return self.name is self.value


Piece = str | Code


def goes_on(before: str, after: str, language: str | None) -> bool:
    """Whether the sentence of one line seems to go on in the next."""
    before, after = before.strip(), after.strip()
    if not before or not after[:1].isalpha() or ends_sentence(before) or before.endswith(":"):
        return False
    return after[0].islower() or before.endswith(",") or (language in CAPITAL_NOUNS and bool(_LAST_WORD.search(before)))


class Segment:
    """`text` is what is translated. It is empty if there are no words. With `keeps_lines`, a result may have lines."""

    def __init__(self, pieces: Iterable[Piece], language: str | None, keeps_lines: bool = False) -> None:
        self.keeps_lines = keeps_lines
        every, self.partners = _paired(_with_spaces_apart(pieces))
        start, end = self._without_frame(every)
        self.before, self.pieces, self.after = every[:start], every[start:end], every[end:]
        self.wraps = {code for code in self.pieces if isinstance(code, Code) and code.kind == "wrap"}
        self.wraps.update(_breaks_in_sentences(self.pieces, language))
        self.symbols = self._symbols()
        has_words = any(isinstance(piece, str) and has_letters(piece) for piece in self.pieces)
        self.text = "".join(map(self._shown, self.pieces)) if has_words else ""

    def atoms(self, translation: str) -> list[Piece]:
        """A translation as its words, spaces and codes. Only the first symbol of a code counts."""
        codes = {symbol: code for code, symbol in self.symbols.items()}
        translation = _CONTROL.sub(lambda found: found[0] if found[0] in self.text else " ", translation)
        atoms: list[Piece] = []
        for is_symbol, part in enumerate(_SYMBOL_APART.split(translation.strip())):
            if is_symbol % 2:
                atoms += [codes.pop(part)] if part in codes else []
                continue
            if atoms and isinstance(atoms[-1], Code) and self._is_gap(atoms[-1]):
                part = part.removeprefix("\n")
            atoms += _ATOM.findall(part if self.keeps_lines else part.replace("\n", " ").replace("\t", " "))
        return atoms

    @property
    def spelled(self) -> str:
        """The text with its own markup in the place of the symbols."""
        return "".join(" " if piece in self.wraps else _spelled(piece) for piece in self.pieces)

    def with_symbols(self, translation: str) -> str | None:
        """The way back from a translation that is `spelled`. None if its markup is not the segment's."""
        waiting: defaultdict[str, list[str]] = defaultdict(list)
        for code in reversed(self.pieces):
            if isinstance(code, Code) and code in self.symbols:
                waiting[_spelled(code)].append(self.symbols[code])
        if "" in waiting:
            return None
        parts = regex.split(r"(\L<codes>)", translation, codes=list(waiting)) if waiting else [translation]
        if Counter(parts[1::2]) != {spelling: len(symbols) for spelling, symbols in waiting.items()}:
            return None
        return "".join(waiting[part].pop() if is_code % 2 else part for is_code, part in enumerate(parts))

    def framed(self, atoms: Sequence[Piece]) -> list[Piece]:
        return merged([*self.before, *atoms, *self.after])

    def _without_frame(self, pieces: Sequence[Piece]) -> tuple[int, int]:
        """Spaces and marks at either end, and pairs around the whole, stay where they are."""

        def is_outer(piece: Piece) -> bool:
            return piece.isspace() if isinstance(piece, str) else piece.kind != "word" and piece not in self.partners

        start, end = 0, len(pieces)
        while start < end:
            first, last = pieces[start], pieces[end - 1]
            if is_outer(first):
                start += 1
            elif is_outer(last):
                end -= 1
            elif self.partners.get(first) is last:
                start, end = start + 1, end - 1
            else:
                break
        return start, end

    def _symbols(self) -> dict[Code, str]:
        symbols: dict[Code, str] = {}
        number = 0
        for code in self.pieces:
            if isinstance(code, Code) and code not in symbols and code not in self.wraps:
                number += 1
                if code in self.partners:
                    symbols |= {code: f"<g{number}>", self.partners[code]: f"</g{number}>"}
                else:
                    symbols[code] = f"{{x{number}}}" if code.kind == "word" else f"<x{number}/>"
        return symbols

    def _shown(self, piece: Piece) -> str:
        if isinstance(piece, str):
            return piece
        return " " if piece in self.wraps else self.symbols[piece] + ("\n" if self._is_gap(piece) else "")

    def _is_gap(self, code: Code) -> bool:
        return code.kind in ("gap", "break")


def merged(pieces: Iterable[Piece]) -> list[Piece]:
    """Neighbouring texts become one, and a bundle becomes what it holds."""
    plain = (one for piece in pieces for one in _unbundled(piece))
    runs = [(is_text, list(run)) for is_text, run in groupby(filter(None, plain), lambda one: isinstance(one, str))]
    return [piece for is_text, run in runs for piece in (["".join(map(str, run))] if is_text else run)]


def _spelled(piece: Piece) -> str:
    if isinstance(piece, str):
        return piece
    if piece.name is _BUNDLE:
        return "".join(map(_spelled, piece.value))
    return piece.value if isinstance(piece.value, str) else piece.spelling


def _unbundled(piece: Piece) -> list[Piece]:
    return piece.value if isinstance(piece, Code) and piece.name is _BUNDLE else [piece]


def _with_spaces_apart(pieces: Iterable[Piece]) -> list[Piece]:
    """The spaces at each text's ends are pieces of their own. Text that looks like one of our symbols is a code."""
    result: list[Piece] = []
    for piece in merged(pieces):
        if isinstance(piece, Code):
            result.append(piece)
            continue
        for is_symbol, part in enumerate(_SYMBOL_APART.split(piece)):
            if is_symbol % 2:
                result.append(Code("word", [part], _BUNDLE))
            else:
                start = len(part) - len(part.lstrip())
                result += filter(None, [part[:start], part.strip(), part[start + len(part.strip()) :]])
    return result


def _paired(pieces: Sequence[Piece]) -> tuple[list[Piece], dict[Piece, Code]]:
    """Gives each `open` its `close`, and the other way round. A pair around no words becomes one mark."""
    partners: dict[Piece, Code] = {}
    hollow: dict[int, int] = {}
    opened: list[tuple[Code, int]] = []
    scopes: list[Counter[object]] = [Counter()]  # within each element, the names that are open
    last_word = -1
    for index, piece in enumerate(pieces):
        if isinstance(piece, str) or piece.kind == "word":
            last_word = last_word if isinstance(piece, str) and piece.isspace() else index
        elif piece.kind == "open":
            opened.append((piece, index))
            scopes += [Counter()] if piece.is_element else []
            scopes[-1][piece.name] += 1
        while isinstance(piece, Code) and piece.kind == "close" and scopes[-1][piece.name]:
            code, start = opened.pop()
            scopes[-1][code.name] -= 1
            if code.is_element:
                scopes.pop()
            if code.name == piece.name:
                if last_word > start:
                    partners |= {code: piece, piece: code}
                else:
                    hollow[start] = index + 1
                break
    result: list[Piece] = []
    start = 0
    while start < len(pieces):
        end = hollow.get(start, start + 1)
        if start not in hollow:
            result.append(pieces[start])
        else:
            has_space = any(isinstance(one, str) for one in pieces[start:end])
            result += [Code("mark", pieces[start:end], _BUNDLE), *([" "] if has_space else [])]
        start = end
    return result, partners


def _breaks_in_sentences(pieces: Sequence[Piece], language: str | None) -> list[Code]:
    ends: list[Code] = []
    lines: list[list[str]] = [[]]
    for piece in pieces:
        if isinstance(piece, str):
            lines[-1].append(piece)
        elif piece.kind in ("break", "gap"):
            ends.append(piece)
            lines.append([])
    texts = list(map("".join, lines))
    around = zip(ends, texts, texts[1:], strict=False)
    return [code for code, before, after in around if code.kind == "break" and goes_on(before, after, language)]
