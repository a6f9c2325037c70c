"""What a format is handed: the languages and settings, and the function that translates its segments.

A format is one function, `rewrite(data, job)`, which returns the translated file. It runs twice. At first nothing is
translated, which finds the segments and any fault of the file. The second run gets the translations in the same order,
so what a format asks for must not depend on the answers. If a memory knows some of the first run's whole messages,
that run is repeated with them.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from ..text.encodings import FileError
from ..text.languages import base_language
from ..text.lines import MAX_LINE_BYTES
from .accelerators import may_have_accelerator, with_accelerator, without_accelerator
from .restoring import restore
from .segment import Code, Piece, Segment, goes_on

SHORTEST_WRAPPED_LINE = 40  # characters; shorter lines of a message are more likely a list


@dataclass
class Entry:
    """A segment's place in its file, its text, and what the format had to do to its translation."""

    place: str
    text: str
    reasons: list[str] = field(default_factory=list)
    approved: str | None = None  # the memory's translation, which leaves nothing for the model


class Message(NamedTuple):
    """A whole text as its file spells it. The context tells apart messages that read the same."""

    text: str
    context: str = ""


class Approval(NamedTuple):
    text: str
    doubt: str | None = None


class Job:
    def __init__(
        self,
        languages: tuple[str, str],
        column: str | None,
        max_bytes: int,
        results: Sequence[str] | None,
        approvals: Mapping[Message, Approval],
        names_flags: bool,
    ) -> None:
        self.source, self.target = (code.replace("_", "-") for code in languages)
        self.column, self.max_bytes, self.names_flags = column, max_bytes, names_flags
        self.entries: list[Entry] = []
        self.messages: set[Message] = set()
        self._results, self._approvals, self._language = results, approvals, base_language(self.source)

    def recall(self, message: Message, place: int | str, fit: Callable[[str], str | None] = str) -> str | None:
        """The approved translation of a whole message, as `fit` makes it, unless that finds it of no use."""
        self.messages.add(message)
        if (approval := self._approvals.get(message)) is None or (text := fit(approval.text)) is None:
            return None
        self.entries.append(Entry(_where(place), message.text, list(filter(None, [approval.doubt])), approval.text))
        source = message.text
        return source[: len(source) - len(source.lstrip())] + text + source[len(source.rstrip()) :]

    def translate_message(self, pieces: Sequence[Piece], line: int, context: str = "") -> list[Piece] | None:
        """For a catalogue, whose texts may be a menu's labels."""
        bare, accelerator = without_accelerator(pieces)
        translated = self.translate(bare, line, keeps_lines=True, context=context)
        if translated and not accelerator and may_have_accelerator(pieces):
            self.doubt("a word with _ is kept as a name, but it may be a menu's accelerator")
        return with_accelerator(translated, accelerator) if translated and accelerator else translated

    def translate(
        self, pieces: Sequence[Piece], place: int | str, keeps_lines: bool = False, context: str = ""
    ) -> list[Piece] | None:
        """The translated pieces, or None if they stay as they are. `place` is a line's number, or a description."""
        segment = Segment(pieces, self._language, keeps_lines)
        if not segment.text:
            return None
        if len(segment.text.encode(errors="replace")) > MAX_LINE_BYTES:
            raise FileError(f"the text in {_where(place)} is longer than {MAX_LINE_BYTES:,} bytes")
        result = None
        if segment.symbols or context:  # any other text meets the memory on its way to the model
            result = self.recall(Message(segment.spelled, context), place, segment.with_symbols)
        if result is None:
            self.entries.append(Entry(_where(place), segment.text))
            result = segment.text if self._results is None else self._results[len(self.entries) - 1]
        if result == segment.text:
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

    def is_foreign(self, code: str | None) -> bool:
        """Whether it names a language, and not the source."""
        return _differ(code, self.source)

    def require_source(self, code: str | None, line: int | None = None) -> None:
        if self.is_foreign(code):
            cause = f"it declares the language {code}, but the model translates from {self.source}"
            raise FileError(f"{cause}; use another model, or correct the declaration", line)

    def require_target(self, code: str | None, line: int | None = None) -> None:
        """A catalogue for one language must not be filled with another."""
        if _differ(code, self.target):
            raise FileError(f"it is for the language {code}, but the model translates into {self.target}", line)

    def _next_line(self, before: str, line: str) -> Iterator[Piece]:
        is_prose = len(before) >= SHORTEST_WRAPPED_LINE and before == before.rstrip() and "  " not in before.strip()
        if is_prose and line[:1].isalpha() and goes_on(before, line, self._language):
            yield from (Code("wrap", "\n"), line)
        else:
            yield "\n" + line


def _where(place: int | str) -> str:
    return f"line {place}" if isinstance(place, int) else place


def _differ(code: str | None, other: str) -> bool:
    if not code or not other:
        return False
    own, wanted = base_language(code.partition("@")[0]), base_language(other)
    return bool(own and wanted) and own not in (wanted, "mul") and {own, wanted} != {"no", "nb"}


def _is_word(piece: Piece) -> bool:
    return any(map(str.isalnum, piece)) if isinstance(piece, str) else piece.kind == "word"


def joined(pieces: Sequence[Piece]) -> str:
    """For pieces whose text needs no escaping, and whose codes hold their own text."""
    return "".join(piece if isinstance(piece, str) else piece.value for piece in pieces)
