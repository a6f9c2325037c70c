"""The stretches of a sentence that stand between a pair of tags, brackets or quotation marks."""

from collections.abc import Iterator
from typing import NamedTuple

import regex

from .marked import Marked

DOUBLE_QUOTES = '"„“”«»「」『』'
_BRACKETED = regex.compile(r"(?<!\p{Cased})[(\uff08][^()\uff08\uff09]{1,300}+[)\uff09]")
_QUOTED = regex.compile(rf"(?<!\w)[{DOUBLE_QUOTES}][^{DOUBLE_QUOTES}]{{1,300}}+[{DOUBLE_QUOTES}](?!\w)")


class Enclosure(NamedTuple):
    """`text[start:end]` has the marks, and `text[inner_start:inner_end]` is what they hold."""

    start: int
    inner_start: int
    inner_end: int
    end: int


def between_tags(text: Marked) -> Iterator[Enclosure]:
    opened = []
    for span in text.spans:
        if span.depth > 0:
            opened.append(span)
        elif span.depth < 0 and opened:
            opening = opened.pop()
            yield Enclosure(opening.start, opening.end, span.start, span.end)


def between_brackets(text: Marked) -> list[Enclosure]:
    return _matches(_BRACKETED, text)


def between_quotes(text: Marked) -> list[Enclosure]:
    return _matches(_QUOTED, text)


def _matches(pattern: regex.Pattern[str], text: Marked) -> list[Enclosure]:
    return [Enclosure(one.start(), one.start() + 1, one.end() - 1, one.end()) for one in pattern.finditer(text.prose)]
