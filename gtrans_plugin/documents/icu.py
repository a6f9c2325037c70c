"""The syntax of ICU's messages: fields in braces, choices among branches, and literals in apostrophes."""

import re
from collections.abc import Iterator

from ..text.encodings import FileError

CHOICE = re.compile(r"\{\s*[\w.]+\s*,\s*(plural|selectordinal|select)\s*,")
DEEPEST_CHOICE = 20
_SELECTOR = re.compile(r"\s*(?:offset:\s*\d+\s+)?[^\s{}]+\s*")


def literal(counts: bool) -> str:
    """The pattern of a quoted literal. With `counts` it lies in a plural, where `#` can be quoted too.

    After a letter, as in `l'{name} d'ici`, it is one only if it holds no word, since other catalogues quote nothing.
    """
    signs = "{}#" if counts else "{}"
    return rf"(?<!\w)'[{signs}](?:[^']|'')*'|'[{signs}][^'\s]*'"


def parts(text: str, counts: bool = False) -> Iterator[tuple[bool, str]]:
    """The outermost stretches in braces, and the text between them, each with whether it is the former."""
    depth = done = start = 0
    for brace in _braces(text, counts):
        if brace[0] == "{":
            start, depth = start if depth else brace.start(), depth + 1
        elif depth and not (depth := depth - 1):
            yield from ((False, text[done:start]), (True, text[start : brace.end()]))
            done = brace.end()
    yield False, text[done:]


def has_stray_braces(text: str) -> bool:
    return any(any(_braces(part, False)) for is_field, part in parts(text) if not is_field)


def fault(text: str, depth: int = 0) -> str | None:
    """Why a message with a choice is broken. One without may be in any other syntax."""
    if not CHOICE.search(text):
        return None
    if depth > DEEPEST_CHOICE:
        return "its choices are nested too deeply"
    for is_field, part in parts(text):
        if not is_field and (stray := next(_braces(part, False), None)):
            return "a { is never closed" if stray[0] == "{" else "a } closes nothing"
        if is_field and (choice := CHOICE.match(part)):
            *inner, rest = (one for _, one in parts(part[choice.end() : -1], choice[1] != "select"))
            if not inner or rest.strip() or not all(map(_SELECTOR.fullmatch, inner[::2])):
                return f"each branch of a {choice[1]} must be a keyword and a text in braces"
            if cause := next(filter(None, (fault(branch[1:-1], depth + 1) for branch in inner[1::2])), None):
                return cause
    return None


def require_sound(text: str, line: int) -> None:
    if cause := fault(text):
        raise FileError(f"a broken ICU message: {cause}", line)


def _braces(text: str, counts: bool) -> Iterator[re.Match[str]]:
    return (found for found in re.finditer(f"''|{literal(counts)}|([{{}}])", text) if found[1])
