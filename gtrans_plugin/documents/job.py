"""What a format is handed: the languages and settings, and the function that translates its segments.

A format is one function, `rewrite(data, job)`, which returns the translated file. It runs twice. At first nothing is
translated, which finds the segments and any fault of the file. The second run gets the translations in the same order,
so what a format asks for must not depend on the answers.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from ..text.encodings import FileError
from ..text.languages import base_language
from ..text.lines import MAX_LINE_BYTES
from .restoring import restore
from .segment import Code, Piece, Segment, goes_on

SHORTEST_WRAPPED_LINE = 40  # characters; shorter lines of a message are more likely a list


@dataclass
class Entry:
    """A segment's place in its file, its text, and what the format had to do to its translation."""

    place: str
    text: str
    reasons: list[str] = field(default_factory=list)


class Job:
    def __init__(
        self, languages: tuple[str, str], column: str | None, max_bytes: int, results: Sequence[str] | None = None
    ) -> None:
        self.source, self.target = (code.replace("_", "-") for code in languages)
        self.column, self.max_bytes = column, max_bytes
        self.entries: list[Entry] = []
        self._results, self._language = results, base_language(self.source)

    def translate(self, pieces: Sequence[Piece], place: int | str, keeps_lines: bool = False) -> list[Piece] | None:
        """The translated pieces, or None if they stay as they are. `place` is a line's number, or a description."""
        segment = Segment(pieces, self._language, keeps_lines)
        if not segment.text:
            return None
        where = f"line {place}" if isinstance(place, int) else place
        if len(segment.text.encode(errors="replace")) > MAX_LINE_BYTES:
            raise FileError(f"the text in {where} is longer than {MAX_LINE_BYTES:,} bytes")
        self.entries.append(Entry(where, segment.text))
        if self._results is None or (result := self._results[len(self.entries) - 1]) == segment.text:
            return None
        if not any(map(_is_word, segment.atoms(result))):
            self.doubt("the translation has no words, so the source is kept")
            return None
        restored, is_guessed = restore(segment, result)
        if is_guessed:
            self.doubt("the markup is placed by its position in the source")
        return restored

    def translate_text(self, text: str, place: int | str) -> str:
        """For a text without codes. Its lines stay, but a sentence that is wrapped over several is translated whole."""
        pieces = self.translate(self.unwrapped(text), place, keeps_lines=True)
        return text if pieces is None else joined(pieces)

    def unwrapped(self, text: str) -> list[Piece]:
        lines = text.split("\n")
        return [lines[0], *(piece for pair in pairwise(lines) for piece in self._next_line(*pair))]

    def doubt(self, reason: str) -> None:
        """Marks the last segment for review."""
        if self.entries:
            self.entries[-1].reasons.append(reason)

    def is_source(self, code: str) -> bool:
        return bool(self._language) and base_language(code) == self._language

    def require_target(self, code: str | None, line: int | None = None) -> None:
        """A catalogue for one language must not be filled with another."""
        own, wanted = base_language((code or "").partition("@")[0]), base_language(self.target)
        if own and wanted and own != wanted and {own, wanted} != {"no", "nb"}:
            raise FileError(f"it is for the language {code}, but the model translates into {self.target}", line)

    def _next_line(self, before: str, line: str) -> Iterator[Piece]:
        is_prose = len(before) >= SHORTEST_WRAPPED_LINE and before == before.rstrip() and "  " not in before.strip()
        if is_prose and line[:1].isalpha() and goes_on(before, line, self._language):
            yield from (Code("wrap", "\n"), line)
        else:
            yield "\n" + line


def _is_word(piece: Piece) -> bool:
    return any(map(str.isalnum, piece)) if isinstance(piece, str) else piece.kind == "word"


def joined(pieces: Sequence[Piece]) -> str:
    """For pieces whose text needs no escaping, and whose codes hold their own text."""
    return "".join(piece if isinstance(piece, str) else piece.value for piece in pieces)
