"""Fields that a program fills by their position, such as `%s` and `{}`, and the numbers that let them move."""

from collections.abc import Iterator
from itertools import count

import regex

from .marked import Edit, Marked, Span

_PRINTF = regex.compile(r"%[^%$(]*?(?:[diouxXeEfFgGcsp@]|<PRI\w+>)")
_BRACES = regex.compile(r"\{(?:[:!][^{}]*)?\}")
_DATE = regex.compile(r"%[-_0^]?[YyHMSBbAajTZz]")  # beside one of strftime's fields, `%d` is a day and has no position


def moved_fields(translation: Marked) -> Iterator[list[Span]]:
    """The printf fields, and then the brace fields, each if they are not in the order of their source."""
    fields = [span for span in translation.spans if span.kind == "field" and span.origin is not None]
    if len(fields) > 1 and not any(_DATE.fullmatch(span.output) for span in fields):
        for pattern in (_PRINTF, _BRACES):
            own = [span for span in fields if pattern.fullmatch(span.output)]
            if own != _in_source_order(own):
                yield own


def with_numbered_fields(translation: Marked) -> Marked:
    """If a field has moved, all get their numbers. They count through a whole text, so this comes last."""
    edits = []
    for fields in map(_in_source_order, moved_fields(translation)):
        numbered = _numbered([span.output for span in fields])
        edits += [Edit(span.start, span.end, new) for span, new in zip(fields, numbered, strict=True)]
    return translation.edited(edits)


def _in_source_order(fields: list[Span]) -> list[Span]:
    return sorted(fields, key=lambda span: span.origin or 0)


def _numbered(fields: list[str]) -> list[str]:
    """`%s`, `%.*d` -> `%1$s`, `%3$.*2$d`, and `{}`, `{:x}` -> `{0}`, `{1:x}`"""
    if fields[0].startswith("{"):
        return [f"{{{place}{field[1:]}" for place, field in enumerate(fields)]
    numbers = count(1)
    forms = (regex.sub(r"\*", lambda _: f"*{next(numbers)}$", field[1:]) for field in fields)  # a width comes first
    return [f"%{next(numbers)}${form}" for form in forms]
