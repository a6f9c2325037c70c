"""gettext's PO and POT files. Only the lines of the entries that are filled, and of the header, are written anew."""

import re
from collections.abc import Callable, Iterator
from typing import Any

import regex

from ..corpus.gettext import CREDITS, decode_po, parse_po, plural_rule
from ..errors import require
from ..text.encodings import LINE, FileError
from ..text.spans import PRINTF
from . import icu
from .job import Job, Message, joined

Rule = tuple[int, Callable[[int], int]]

_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\t": "\\t", "\r": "\\r"}
_FIELD = regex.compile(rf"%%(*SKIP)(*FAIL)|{PRINTF}")
_NUMBERED = re.compile(r"\d+\$")


def declared_target(data: bytes | str) -> str | None:
    return parse_po(decode_po(data).text).metadata.get("Language")


def rewrite(data: bytes | str, job: Job) -> bytes:
    file = decode_po(data)
    catalogue, lines = parse_po(file.text), LINE.findall(file.text)
    job.require_target(catalogue.metadata.get("Language"))
    job.require_source(catalogue.metadata.get("X-Source-Language"))
    empty = [
        entry
        for entry in catalogue
        if entry.msgid and entry.msgid not in CREDITS and not entry.msgstr and not any(entry.msgstr_plural.values())
    ]
    if not empty:
        return file.encode(file.text)

    header = dict(catalogue.metadata)
    if any(entry.msgid_plural for entry in empty) and not plural_rule(header.get("Plural-Forms", "")):
        header["Plural-Forms"] = _plural_forms(job.target)
    rule = plural_rule(header.get("Plural-Forms", ""))
    for entry in empty:
        start = _find(lines, "msgid", max(entry.linenum - 1, 0))
        if entry.msgid_plural and rule:
            texts = {f"msgstr[{form}]": text for form, text in enumerate(_forms(entry, rule, job, start + 1))}
        else:
            texts = {"msgstr": _translated(entry.msgid, entry, job, start + 1)}
        _set_msgstr(lines, start, texts, file.line_end)
        if "fuzzy" not in entry.flags:
            _mark_fuzzy(lines, start, file.line_end)

    header["Language"] = header.get("Language") or job.target.replace("-", "_")
    keeps_encoding = re.search("charset=(?!CHARSET)", header.get("Content-Type", "")) and _fits(lines, file.encoding)
    if not keeps_encoding or file.encoding.startswith(("utf-16", "utf-32")):
        header["Content-Type"] = "text/plain; charset=UTF-8"
    if header != catalogue.metadata:
        _set_header(lines, header, file.line_end)
    # msgfmt takes no byte-order mark.
    return "".join(lines).encode(file.encoding if keeps_encoding and not file.mark else "utf-8")


def _plural_forms(language: str) -> str:
    plurals = require("babel.messages.plurals", "documents", "a gettext catalogue")
    # `get_plural` would give English's rule to a language that Babel has none for.
    for code in (language.replace("-", "_"), language.partition("-")[0]):
        if code in plurals.PLURALS:
            return "nplurals={}; plural={};".format(*plurals.PLURALS[code])
    raise FileError(f"it has plurals, but no Plural-Forms header, and none is known for {language}; add that header")


def _forms(entry: Any, rule: Rule, job: Job, line: int) -> list[str]:
    """The form for 1 is the singular's translation, unless it also serves a number such as 21 and lacks its field."""
    count, form = rule
    singular, plural = (_translated(text, entry, job, line) for text in (entry.msgid, entry.msgid_plural))
    serves_more = any(form(number) == form(1) for number in range(2, 200))
    lacks_field = len(_FIELD.findall(entry.msgid)) + entry.msgid.count("{") < (
        len(_FIELD.findall(entry.msgid_plural)) + entry.msgid_plural.count("{")
    )
    if count > 2:
        job.doubt(f"the language has {count} plural forms, and the model gave two")
    is_unfit = count == 1 or (serves_more and lacks_field)
    return [singular if place == form(1) and not is_unfit else plural for place in range(count)]


def _translated(source: str, entry: Any, job: Job, line: int) -> str:
    icu.require_sound(source, line)
    context = entry.msgctxt or ""
    text = job.recall(Message(source, context), line) or joined(
        job.translate_message(job.unwrapped(source), line, context) or [source]
    )
    own = [found[0] for found in _FIELD.finditer(source)]
    if "python-format" in entry.flags and _NUMBERED.search(text) and not _NUMBERED.search(source):
        fields = iter(own)
        text = _FIELD.sub(lambda found: next(fields, found[0]), text)
        job.doubt("the fields are back in the source's order, since Python cannot number them")
    is_formatted = any(re.fullmatch("(?!no-)(?:c|objc|python|php|perl|awk)-format", flag) for flag in entry.flags)
    if is_formatted and _arguments(text) != _arguments(source):
        job.doubt("the translation has other fields than its source, so the source is kept")
        return source
    return text


def _arguments(text: str) -> tuple[set[tuple[str, str]], int]:
    """What a format string asks of its program: each argument's position and type, and any stray percent signs."""
    fields = enumerate(_FIELD.finditer(text), start=1)
    strays = _FIELD.sub("", text).replace("%%", "").count("%")
    if "*" in text:  # a width is an argument of its own, which the numbers count too
        return {("", _NUMBERED.sub("", found["form"])) for _, found in fields}, strays
    return {(found["position"] or f"{number}$", found["form"]) for number, found in fields}, strays


def _find(lines: list[str], keyword: str, start: int) -> int:
    return next(place for place in range(start, len(lines)) if lines[place].lstrip().startswith(keyword))


def _set_msgstr(lines: list[str], msgid: int, texts: dict[str, str], line_end: str) -> None:
    """Later lines keep their places: the first of the old lines holds all the new ones."""
    first = _find(lines, "msgstr", msgid)
    for place in range(first, len(lines)):
        if lines[place].lstrip().startswith(("msgstr", '"')):
            lines[place] = ""
        elif lines[place].strip():
            break
    lines[first] = "".join(line + line_end for keyword, text in texts.items() for line in _field(keyword, text))


def _field(keyword: str, text: str) -> Iterator[str]:
    parts = [_quoted(part) for part in re.findall(r"[^\n]*\n|[^\n]+", text)]
    yield from [f"{keyword} {parts[0]}"] if len(parts) == 1 else [f'{keyword} ""', *parts]


def _quoted(text: str) -> str:
    escaped = re.sub(r'[\\"\0-\x1f]', lambda found: _ESCAPES.get(found[0]) or f"\\{ord(found[0]):03o}", text)
    return f'"{escaped}"'


def _mark_fuzzy(lines: list[str], msgid: int, line_end: str) -> None:
    """The flags stand before the previous text and the context."""
    first = msgid
    for place in range(msgid - 1, -1, -1):
        line = lines[place].lstrip()
        if line.startswith("#,"):
            lines[place] = "#, fuzzy," + line[2:]
            return
        if line.startswith(("msgctxt", "#|")):
            first = place
        elif line.startswith(("msgstr", "#~")):
            break
    lines[first] = f"#, fuzzy{line_end}{lines[first]}"


def _set_header(lines: list[str], header: dict[str, str], line_end: str) -> None:
    texts = {"msgstr": "".join(f"{name}: {value}\n" for name, value in header.items())}
    keywords = [(place, line.split()) for place, line in enumerate(lines) if line.lstrip()[:1] not in ("", "#")]
    if keywords[0][1] == ["msgid", '""'] and keywords[1][1][0] == "msgstr":
        _set_msgstr(lines, keywords[0][0], texts, line_end)
    else:
        lines.insert(0, "".join(line + line_end for line in ['msgid ""', *_field("msgstr", texts["msgstr"]), ""]))


def _fits(lines: list[str], encoding: str) -> bool:
    text = "".join(lines)
    return text.encode(encoding, "replace").decode(encoding) == text
