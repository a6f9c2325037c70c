"""Fields that a program fills by their position keep their order. If no hypothesis keeps it, they get numbers."""

from collections.abc import Iterator

from ...text.marked import Marked
from ...text.positions import moved_fields
from . import SERIOUS, Fault, Languages


def find_faults(source: Marked, result: Marked, languages: Languages) -> Iterator[Fault]:
    if result.spans and any(moved_fields(result)):
        yield Fault("the fields are in another order", SERIOUS, is_mended_later=True)
