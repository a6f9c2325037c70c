"""A result far shorter than its source has left something out, and one far longer has invented something."""

import math
from collections.abc import Iterator

from ...text.marked import Marked
from ...text.words import size_of
from . import Fault, Languages

# Shares of the source's size, each with so many letters to spare, since short texts vary more.
SHORTEST, LONGEST = 0.62, 1.7
SPARE_BELOW, SPARE_ABOVE = 8, 16
MOST_PIECES = 16


def find_faults(source: Marked, result: Marked, languages: Languages) -> Iterator[Fault]:
    own, size = prose_size(source), prose_size(result)
    if size < SHORTEST * own - SPARE_BELOW or (_has_words(source) and not _has_words(result)):
        pieces = min(math.ceil(own / max(size, 30)), MOST_PIECES)
        yield Fault("the translation is far too short", 2 + 4 * (1 - min(size / max(own, 1), 1)), pieces=max(pieces, 2))
    elif size > LONGEST * own + SPARE_ABOVE:
        yield Fault("the translation is far too long", 2 - own / size, pieces=2)


def _has_words(text: Marked) -> bool:
    return any(map(str.isalnum, text.prose)) or any(span.kind == "term" for span in text.spans)


def prose_size(text: Marked) -> float:
    return size_of(text.prose) - sum(span.end - span.start for span in text.spans)
