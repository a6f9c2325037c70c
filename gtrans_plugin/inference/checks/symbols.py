"""The source's operators and square brackets are in the result, and the result's quotation marks hold something."""

from collections.abc import Iterator

import regex

from ...text.marked import Marked, Span
from . import Fault, Languages, quoted

_SYMBOLS = regex.compile(r"[\[\]=<>|*^~\\]++")
_EMPTY_PAIR = regex.compile(r"""(?<!\S)(?:» ?«|« ?»|„ ?[“"]|“ ?”|" ?"|' ?'|\( ?\)|\[ ?\])(?![\w\ufffc])""")


def find_faults(source: Marked, result: Marked, languages: Languages) -> Iterator[Fault]:
    found = list(_SYMBOLS.finditer(source.prose))
    for symbol in dict.fromkeys(one[0] for one in found):
        if result.prose.count(symbol) < source.prose.count(symbol):
            hidden = tuple(Span(one.start(), one.end(), one[0]) for one in found)
            yield Fault(f"{quoted(symbol)} is missing", hide=hidden)
    if (pairs := list(_EMPTY_PAIR.finditer(result.prose))) and not _EMPTY_PAIR.search(source.prose):
        deletions = tuple(result.deletion(pair.start(), pair.end()) for pair in pairs)
        yield Fault("a pair of quotation marks is empty", 0.5, deletions, is_last_resort=True)
