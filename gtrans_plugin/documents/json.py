"""JSON catalogues. Only the values that are translated are written anew, and ICU's choices keep their skeleton."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ..text.encodings import LINE_END, FileError, decode
from .job import Job, joined
from .segment import Code, Piece

_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"(\s*:)?')  # in sound JSON; the colon makes it a key
_CHOICE = re.compile(r"\{\s*[\w.]+\s*,\s*(plural|selectordinal|select)\s*,")
_REFERENCE = r"\$t\([^()]*\)|\$\w+\$|@(?:\.\w+)?:\w+(?:\.\w+)*"  # of i18next, browser extensions and Vue
_LANGUAGE_TAG = re.compile(r"[a-z]{2,3}[-_](?:[A-Z]{2}|[A-Z][a-z]{3})")
_SURROGATE = re.compile("[\ud800-\udfff]")
# What stands beside a message in the catalogues of browser extensions and of FormatJS, and is not for readers.
MESSAGE_KEYS, NOTE_KEYS = {"message", "defaultMessage"}, {"description", "placeholders"}
DEEPEST_CHOICE = 20


class Pairs(list[tuple[str, Any]]):
    """An object, with all its keys in order, even if one is there twice."""


def rewrite(data: bytes | str, job: Job) -> bytes:
    file = decode(data)
    try:
        values = iter(list(_strings(json.loads(file.text, object_pairs_hook=Pairs, parse_int=float), "", True)))
    except json.JSONDecodeError as error:
        raise FileError(f"not JSON: {error.msg}", 1 + len(LINE_END.findall(file.text, 0, error.pos))) from None
    except RecursionError:
        raise FileError("it is nested too deeply") from None
    escapes = file.text.isascii() and "\\u" in file.text
    line, counted = 1, 0

    def replaced(found: re.Match[str]) -> str:
        nonlocal line, counted
        if found[1]:
            return found[0]
        line, counted = line + len(LINE_END.findall(file.text, counted, found.start())), found.start()
        key, text, is_read = next(values)
        if _SURROGATE.search(text):
            raise FileError("a string holds half of a surrogate pair, which is no text", line)
        new = job.target.replace("-", "_") if key == "@@locale" else _message(text, job, line) if is_read else text
        return found[0] if new == text else json.dumps(new, ensure_ascii=escapes)

    return file.encode(_STRING.sub(replaced, file.text))


def _strings(value: Any, key: str, is_read: bool) -> Iterator[tuple[str, str, bool]]:
    """Each string that is a value, with its key, and whether it is for people. ARB's notes start with `@`."""
    if isinstance(value, str):
        yield key, value, is_read and not _LANGUAGE_TAG.fullmatch(value)
    elif isinstance(value, Pairs):
        keys = {name for name, _ in value}
        has_notes = bool(key) and bool(keys & MESSAGE_KEYS) and keys <= MESSAGE_KEYS | NOTE_KEYS
        for name, inner in value:
            is_note = name.startswith("@") or name == "$schema" or (has_notes and name in NOTE_KEYS)
            yield from _strings(inner, name, is_read and not is_note)
    elif isinstance(value, list):
        for inner in value:
            yield from _strings(inner, key, is_read)


def _message(text: str, job: Job, line: int, depth: int = 0, counts: bool = False) -> str:
    """With `counts`, it lies in a plural, where `#` stands for the number."""
    if depth > DEEPEST_CHOICE:
        raise FileError("a message's choices are nested too deeply", line)
    pieces: list[Piece] = []
    fields = set()
    for is_field, part in _parts(text):
        if is_field and (choice := _CHOICE.match(part)):
            inner = counts or choice[1] != "select"
            branches = (
                f"{{{_message(one[1:-1], job, line, depth + 1, inner)}}}" if is_branch else one
                for is_branch, one in _parts(part[1:-1])
            )
            pieces.append(Code("word", f"{{{''.join(branches)}}}"))
        elif is_field:
            fields.add(part)
            pieces.append(part)
        else:
            for is_code, one in enumerate(re.split(f"({_REFERENCE}{'|#' if counts else ''})", part)):
                pieces += [Code("word", one)] if is_code % 2 else job.unwrapped(one)
    if (translated := job.translate(pieces, line, keeps_lines=True)) is None:
        return joined(pieces)
    has_strays = any(re.search("[{}]", part) for is_field, part in _parts(text) if not is_field)
    is_free = has_strays or any(field[1] in "}:!" for field in fields)  # `{}` gets a number if it moves
    result = joined([one if is_free or isinstance(one, Code) else _as_text(one, fields, counts) for one in translated])
    # To ICU, an apostrophe before a brace starts a quotation, in which nothing is filled in.
    quoting = r"'(?=[{}#]|$)" if depth else r"'(?=[{}])"
    return result if re.search(quoting, text) else re.sub(quoting, "\u2019", result)


def _as_text(text: str, fields: set[str], counts: bool) -> str:
    """Without the signs that would start a field which the source has not."""
    signs = "[{}#]" if counts else "[{}]"
    return "".join(part if part in fields else re.sub(signs, "", part) for _, part in _parts(text))


def _parts(text: str) -> Iterator[tuple[bool, str]]:
    """The outermost stretches in braces, and the text between them, each with whether it is the former."""
    depth = done = start = 0
    for brace in re.finditer("[{}]", text):
        if brace[0] == "{":
            start, depth = start if depth else brace.start(), depth + 1
        elif depth and not (depth := depth - 1):
            yield from ((False, text[done:start]), (True, text[start : brace.end()]))
            done = brace.end()
    yield False, text[done:]
