"""JSON catalogues. Only the values that are translated are written anew, and ICU's choices keep their skeleton."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ..text.encodings import LINE_END, FileError, decode
from . import icu
from .job import Job, Message, joined
from .segment import Code, Piece, merged

_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"(\s*:)?')  # in sound JSON; the colon makes it a key
_REFERENCE = r"\$t\([^()]*\)|\$\w+\$|@(?:\.\w+)?:\w+(?:\.\w+)*"  # of i18next, browser extensions and Vue
_LANGUAGE_TAG = re.compile(r"[a-z]{2,3}[-_](?:[A-Z]{2}|[A-Z][a-z]{3})")
_SURROGATE = re.compile("[\ud800-\udfff]")
# What stands beside a message in the catalogues of browser extensions and of FormatJS, and is not for readers.
MESSAGE_KEYS, NOTE_KEYS = {"message", "defaultMessage"}, {"description", "placeholders"}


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
        if key == "@@locale":
            job.require_source(text, line)
            new = job.target.replace("-", "_")
        else:
            new = _whole_message(text, job, line) if is_read else text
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


def _whole_message(text: str, job: Job, line: int) -> str:
    icu.require_sound(text, line)
    return job.recall(Message(text), line, lambda found: None if icu.fault(found) else found) or _message(
        text, job, line
    )


def _message(text: str, job: Job, line: int, is_branch: bool = False, counts: bool = False) -> str:
    """With `counts`, it lies in a plural, where `#` stands for the number."""
    pieces: list[Piece] = []
    fields, doubles = set(), False
    codes = re.compile(f"''|({icu.literal(counts)}|{_REFERENCE}{'|#' if counts else ''})")
    for is_field, part in icu.parts(text, counts):
        if is_field and (choice := icu.CHOICE.match(part)):
            inner = counts or choice[1] != "select"
            branches = (
                f"{{{_message(one[1:-1], job, line, True, inner)}}}" if is_text else one
                for is_text, one in icu.parts(part[1:-1], inner)
            )
            pieces.append(Code("word", f"{{{''.join(branches)}}}"))
        elif is_field:
            fields.add(part)
            pieces.append(part)
        else:
            for is_code, one in enumerate(codes.split(part)):
                doubles = doubles or one is None  # two apostrophes, which stand for one
                pieces += ["''"] if one is None else [Code("word", one)] if is_code % 2 else job.unwrapped(one)
    shown = [one.replace("''", "'") if isinstance(one, str) else one for one in pieces]
    if (translated := job.translate_message(merged(shown), line)) is None:
        return joined(pieces)
    # `{}` gets a number if it moves.
    if not icu.has_stray_braces(text) and not any(field[1] in "}:!" for field in fields):
        translated = [one if isinstance(one, Code) else _as_text(one, fields, counts) for one in translated]
    if doubles:
        return joined([one.replace("'", "''") if isinstance(one, str) else one for one in translated])
    if any(isinstance(one, str) and "'{" in one for one in merged(pieces)):
        return joined(translated)  # it quotes as ICU does not
    return joined(_without_quoting(translated, is_branch))


def _without_quoting(pieces: list[Piece], is_branch: bool) -> list[Piece]:
    """To ICU, an apostrophe before a brace starts a literal, and one after a literal carries that on."""
    result = list(pieces)
    for at, piece in enumerate(pieces):
        if isinstance(piece, str):
            after = joined(pieces[at + 1 : at + 2])[:1] or ("}" if is_branch else " ")
            start = "^'|" if joined(pieces[max(at - 1, 0) : at]).endswith("'") else ""
            end = "|'$" if after in "{}#'" else ""
            result[at] = re.sub(f"{start}'(?=[{{}}]){end}", "\u2019", piece)
    return result


def _as_text(text: str, fields: set[str], counts: bool) -> str:
    """Without the signs that would start a field which the source has not."""
    signs = "[{}#]" if counts else "[{}]"
    # Its apostrophes quote nothing, so they are hidden while the fields are found.
    parts = (part.replace("\0", "'") for _, part in icu.parts(text.replace("'", "\0")))
    return "".join(part if part in fields else re.sub(signs, "", part) for part in parts)
