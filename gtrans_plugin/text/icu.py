"""ICU's plural and select fields, whose branches hold words to translate: `{n, plural, one {# dog} other {# dogs}}`."""

from collections.abc import Iterator

import regex

_CHOICE = regex.compile(r"\{\s?\w+\s?,\s*(?:plural|select|selectordinal)\s?,")
_BRACE = regex.compile(r"[{}]")
NUMBER_SIGN = regex.compile("#")  # in a branch it stands for the number


def branches(field: str) -> Iterator[tuple[int, int]]:
    """The start and the end of each branch's text. Another kind of field has none."""
    if not _CHOICE.match(field):
        return
    depth = start = 0
    for brace in _BRACE.finditer(field):
        depth += 1 if brace[0] == "{" else -1
        if (brace[0], depth) == ("{", 2):
            start = brace.end()
        elif (brace[0], depth) == ("}", 1):
            yield start, brace.start()
