"""A text together with its spans: the stretches that a translation must carry over."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import regex

Kind = Literal["tag", "emoji", "link", "field", "placeholder", "code", "term", "word"]

BLANK = "\ufffc"  # Unicode's object replacement character
_NEVER_CLOSED = regex.compile(r"<(?:br|hr|img|input|wbr|!|\?)|.*/>$|[^<]", regex.DOTALL)


@dataclass(frozen=True)
class Span:
    """`text[start:end]`, which the translation has as `output`.

    A term is from a glossary. A word is ordinary text, such as a name or a number, that is hidden from the model.
    """

    start: int
    end: int
    output: str
    kind: Kind = "word"
    origin: int | None = None  # its number among the spans of the whole source, which it keeps in a translation

    @property
    def is_word(self) -> bool:
        """Whether it has a place in the sentence's grammar, which a tag or an emoji has not."""
        return self.kind not in ("tag", "emoji")

    @property
    def depth(self) -> int:
        """1 for a tag that opens, -1 for one that closes, and 0 for anything else."""
        if self.kind != "tag" or _NEVER_CLOSED.match(self.output):
            return 0
        return -1 if self.output.startswith("</") else 1

    def moved(self, offset: int) -> "Span":
        return Span(self.start + offset, self.end + offset, self.output, self.kind, self.origin)


class Edit(NamedTuple):
    """Puts `new` in the place of `text[start:end]`. The new text may be a span."""

    start: int
    end: int
    new: "Marked | str"


@dataclass(frozen=True)
class Marked:
    """The spans are in order, and do not overlap."""

    text: str
    spans: tuple[Span, ...] = ()

    @classmethod
    def join(cls, parts: Iterable["Marked | str"]) -> "Marked":
        texts, size = [], 0
        spans: list[Span] = []
        for part in parts:
            if isinstance(part, Marked):
                spans += (span.moved(size) for span in part.spans)
            texts.append(part if isinstance(part, str) else part.text)
            size += len(texts[-1])
        return cls("".join(texts), tuple(spans))

    @classmethod
    def span(cls, text: str, kind: Kind, origin: int | None = None) -> "Marked":
        return cls(text, (Span(0, len(text), text, kind, origin),))

    @cached_property
    def prose(self) -> str:
        """The text, of the same length, with `BLANK` for each character of a span."""
        if not self.spans:
            return self.text
        blanks = [*(BLANK * (span.end - span.start) for span in self.spans), ""]
        return "".join(self.text[start:end] + blank for (start, end), blank in zip(self.gaps(), blanks, strict=True))

    def gaps(self) -> Iterator[tuple[int, int]]:
        return gaps(self.text, self.spans)

    def cut(self, start: int, end: int) -> "Marked":
        """The part between two places that are inside no span."""
        if (start, end) == (0, len(self.text)):
            return self
        first, last = (bisect_left(self.spans, place, key=lambda span: span.start) for place in (start, end))
        return Marked(self.text[start:end], tuple(span.moved(-start) for span in self.spans[first:last]))

    def with_spans(self, spans: Iterable[Span]) -> "Marked":
        return replace(self, spans=tuple(sorted([*self.spans, *spans], key=lambda span: span.start)))

    def rewritten(self, change: Callable[[str], str]) -> "Marked":
        """Changes the text between the spans."""
        if not self.spans:
            return Marked(change(self.text))
        return self.edited(Edit(start, end, change(self.text[start:end])) for start, end in self.gaps())

    def edited(self, edits: Iterable[Edit]) -> "Marked":
        """An edit may replace whole spans. Of edits that overlap, only the first is made."""
        parts: list[Marked | str] = []
        done = 0
        for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
            if start >= done:
                parts += [self.cut(done, start), new]
                done = end
        return Marked.join([*parts, self.cut(done, len(self.text))]) if parts else self

    def deletion(self, start: int, end: int) -> Edit:
        """An edit that removes a stretch, with the space that would be left over."""
        before, after = self.text[start - 1 : start], self.text[end : end + 1]
        if before == " " and not after.isalnum() and self.prose[end : end + 1] != BLANK:
            return Edit(start - 1, end, "")
        return Edit(start, end + (not before and after == " "), "")


def gaps(text: str, spans: Sequence[Span]) -> Iterator[tuple[int, int]]:
    """The start and end of the text before each span, and after the last."""
    return zip([0, *(span.end for span in spans)], [*(span.start for span in spans), len(text)], strict=True)
