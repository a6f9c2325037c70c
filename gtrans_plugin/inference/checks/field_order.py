"""Fields that a program fills by their position keep their order, or else get their numbers."""

from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import count

import regex

from ...text.marked import Edit, Marked, Span
from . import SERIOUS, Fault, Languages

_PRINTF = regex.compile(r"%[^%$(]*?(?:[diouxXeEfFgGcsp@]|<PRI\w+>)")
_BRACES = regex.compile(r"\{(?:[:!][^{}]*)?\}")
_DATE = regex.compile(r"%[-_0^]?[YyHMSBbAajTZz]")  # beside one of strftime's fields, `%d` is a day and has no position


def find_faults(source: Marked, result: Marked, languages: Languages) -> Iterator[Fault]:
    if len(source.spans) < 2 or any(_DATE.fullmatch(span.output) for span in source.spans):
        return
    for pattern in (_PRINTF, _BRACES):
        own, found = (
            [span for span in side.spans if pattern.fullmatch(side.text[span.start : span.end])]
            for side in (source, result)
        )
        outputs = [span.output for span in own]
        if sorted(outputs) != sorted(span.output for span in found):
            continue  # another check finds what is missing
        places = _places_in_source(own, found)
        if places != sorted(places):
            # A numbered field keeps its `output`, so the other checks still know it.
            numbered = [
                Marked(new, (Span(0, len(new), old, "field"),))
                for old, new in zip(outputs, _numbered(outputs), strict=True)
            ]
            edits = (Edit(span.start, span.end, numbered[at]) for span, at in zip(found, places, strict=True))
            yield Fault("the fields are in another order", SERIOUS, tuple(edits), is_last_resort=True)


def _places_in_source(own: list[Span], found: list[Span]) -> list[int]:
    """A field that was hidden knows where it is from. Of those that the model copied, like ones keep their order."""
    places = {span.start: place for place, span in enumerate(own)}
    known = {span.origin for span in found}
    free: defaultdict[str, deque[int]] = defaultdict(deque)
    for place, span in enumerate(own):
        if span.start not in known:
            free[span.output].append(place)
    return [places[span.origin] if span.origin in places else free[span.output].popleft() for span in found]


def _numbered(fields: list[str]) -> list[str]:
    """`%s`, `%.*d` -> `%1$s`, `%3$.*2$d`, and `{}`, `{:x}` -> `{0}`, `{1:x}`"""
    if fields[0].startswith("{"):
        return [f"{{{place}{field[1:]}" for place, field in enumerate(fields)]
    numbers = count(1)
    forms = (regex.sub(r"\*", lambda _: f"*{next(numbers)}$", field[1:]) for field in fields)  # a width comes first
    return [f"%{next(numbers)}${form}" for form in forms]
