"""A label or a part of a sentence gets no full stop that its source lacks."""

from collections.abc import Iterator

from ...text.marked import Edit, Marked
from . import Fault, Languages

NO_FULL_STOPS = ("th", "lo")
PAUSES = (",", ":")


def find_faults(source: Marked, result: Marked, languages: Languages) -> Iterator[Fault]:
    text, last = result.prose, source.text[-1:]
    is_open = last.isalnum() or last in PAUSES or source.prose[-1:] != last
    if is_open and text.endswith((".", "。")) and languages.source.language not in NO_FULL_STOPS:
        is_abbreviation = text[-3:-2] == "." or text[-2:-1] == "."
        if not is_abbreviation:
            edit = Edit(len(text[:-1].rstrip()), len(text), last if last in PAUSES else "")
            yield Fault("the translation has a full stop, and its source has none", 0.1, (edit,))
