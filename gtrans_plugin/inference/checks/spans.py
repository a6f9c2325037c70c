"""Each field, tag, link, code and glossary term of the source is in the result once, and no other is."""

from collections import Counter
from collections.abc import Iterator

from ...text.marked import Marked, Span
from . import SERIOUS, Fault, Languages, quoted

FIELD_SIGNS = frozenset("%${}\\")  # beside a field, one of these would change it or start another


def find_faults(source: Marked, result: Marked, languages: Languages) -> Iterator[Fault]:
    if not source.spans and not result.spans:
        return
    wanted, found = (Counter(map(_key, side.spans)) for side in (source, result))
    for key in wanted - found:
        own = tuple(span for span in source.spans if _key(span) == key)
        yield Fault(f"{quoted(own[0].output)} is missing", SERIOUS, hide=own)
    extra = found - wanted
    for span in sorted(result.spans, key=lambda span: (span.origin is not None, -span.start)):
        if span.kind != "term" and extra[_key(span)]:
            extra[_key(span)] -= 1
            deletion = result.deletion(span.start, span.end)
            yield Fault(f"{quoted(span.output)} is invented", SERIOUS, (deletion,), is_last_resort=True)

    if any(span.kind == "field" for span in source.spans):
        for sign in sorted(FIELD_SIGNS.intersection(result.prose).difference(source.prose)):
            deletions = tuple(result.deletion(at, at + 1) for at, one in enumerate(result.prose) if one == sign)
            yield Fault(f"{quoted(sign)} is invented", SERIOUS, deletions, is_last_resort=True)


def _key(span: Span) -> str:
    """A term may have got a capital."""
    return span.output.casefold() if span.kind == "term" else span.output
