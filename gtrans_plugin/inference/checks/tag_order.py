"""Tags that nest in the source nest in the result."""

from collections.abc import Iterator, Sequence

import regex

from ...text.marked import Edit, Marked, Span
from . import SERIOUS, Fault, Languages

_NAME = regex.compile(r"[\w:.-]+")


def find_faults(source: Marked, result: Marked, languages: Languages) -> Iterator[Fault]:
    if len(source.spans) < 2:
        return
    own, found = ([span for span in side.spans if span.depth] for side in (source, result))
    has_the_same = sorted(span.output for span in own) == sorted(span.output for span in found)
    if has_the_same and _unpaired(found) > _unpaired(own):
        edits = (_in_place_of(old, result, tag, source) for old, tag in zip(found, own, strict=True))
        yield Fault("the tags do not nest", SERIOUS, tuple(edits), is_last_resort=True)


def _in_place_of(old: Span, result: Marked, tag: Span, source: Marked) -> Edit:
    """The tag brings the spaces along that it has in the source."""
    if old.output == tag.output:
        return Edit(old.start, old.end, Marked.span(tag.output, "tag"))
    start, end = old.start - result.text.endswith(" ", 0, old.start), old.end + result.text.startswith(" ", old.end)
    before = " " if start > 0 and source.text.endswith(" ", 0, tag.start) else ""
    after = " " if end < len(result.text) and source.text.startswith(" ", tag.end) else ""
    return Edit(start, end, Marked.join([before, Marked.span(tag.output, "tag"), after]))


def _unpaired(tags: Sequence[Span]) -> int:
    left: list[tuple[str, int]] = []
    for tag in tags:
        name = _NAME.search(tag.output)[0]
        if tag.depth < 0 and left[-1:] == [(name, 1)]:
            left.pop()
        else:
            left.append((name, tag.depth))
    return len(left)
