"""gettext's catalogues: PO and POT files as polib reads them, and the pairs of a PO or MO file."""

import gettext
import re
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from ..errors import InputError, require
from ..text.encodings import LINE_END, Decoded, FileError, decode, read_whole
from .columns import Numbered, Reading
from .languages import by_code, by_name, fit
from .rows import format_suffix

_CHARSET = re.compile(rb'^(?:msgstr )?"[^\r\n]*?Content-Type:[^\r\n]{0,80}?charset=(?!CHARSET)([\w.:-]+)', re.MULTILINE)
_WHOLE_LINE = re.compile(r'(?:#.*|(?:msg(?:ctxt|id|id_plural|str|str\[\d\])\s+)?"(?:[^"\\]|\\.)*")?')
# polib knows no `\a` or `\033`, and ends a line at more characters than gettext. So it sees stand-ins for these.
_UNKNOWN_TO_POLIB = re.compile(
    r"\\\\|\\(a|[01]?[0-7]{1,2}(?![0-7])|x[0-7]?[0-9a-fA-F]\b)|[\v\f\x1c-\x1e\x85\u2028\u2029]"
)
_STAND_INS = 0x100000  # a plane for private use
_STAND_IN = re.compile("[\U00100000-\U00102029]")
_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*(\d)\s*;\s*plural\s*=([^;]+)")
CREDITS = ("translator-credits", "translator_credits", "Your names", "Your emails")  # their msgstr is no translation


def decode_po(data: bytes | str) -> Decoded:
    declared = _CHARSET.search(data[:100_000].replace(b"\r", b"\n")) if isinstance(data, bytes) else None
    return decode(data, declared[1].decode() if declared else None)


def parse_po(text: str) -> Any:
    """A `polib.POFile`. An entry's `linenum` is that of its first comment or keyword, or 0 for the file's first."""
    polib = require("polib", "documents", "a gettext catalogue")
    lines = [line.strip() for line in LINE_END.split(_UNKNOWN_TO_POLIB.sub(_stand_in, text))]
    for number, line in enumerate(lines, start=1):
        if not _WHOLE_LINE.fullmatch(line):  # polib would cut a character off a string that is not closed
            raise FileError("not PO: expected a comment, or a keyword and a string in quotation marks", number)
    _require_msgstrs(lines)
    # Only flags matter among the comments, and polib refuses some others that gettext takes.
    lines = [
        "#, " + line[2:] if line[:2] == "#," and line[2:] else "# ." if line[:1] == "#" else line for line in lines
    ]
    try:
        catalogue = polib.pofile("\n".join([*lines, ""]), encoding="utf-8")
    except OSError as error:
        line = re.search(r"line (\d+)", str(error))
        raise FileError(
            "not PO: a keyword is missing or out of order", line and min(int(line[1]), len(lines))
        ) from None
    for entry in catalogue:
        entry.msgid, entry.msgid_plural, entry.msgstr = map(_meant, (entry.msgid, entry.msgid_plural, entry.msgstr))
        entry.msgstr_plural = {form: _meant(text) for form, text in entry.msgstr_plural.items()}
    return catalogue


def plural_rule(header: str) -> tuple[int, Callable[[int], int]] | None:
    """The number of forms that a `Plural-Forms` header states, and the function that picks one for a count."""
    try:
        found = _PLURAL_FORMS.search(header)
        rule = found and gettext.c2py(found[2].strip())
        return (int(found[1]), rule) if found and rule and all(rule(n) < int(found[1]) for n in range(200)) else None
    except (ValueError, ArithmeticError):
        return None


def read_gettext(path: Path, languages: tuple[str, str]) -> Reading:
    """The finished entries, with their line breaks. In an MO file, an entry's number stands for its line."""
    side, messages = _read(path, languages)
    numbered: Iterator[Numbered] = (message[:3] for message in messages)
    return Reading(f"{languages[1 - side]} is each msgid and {languages[side]} is its msgstr", numbered)


def read_gettext_messages(path: Path, languages: tuple[str, str]) -> Iterator[tuple[str, str, str]]:
    """The same pairs with their contexts."""
    return (message[1:] for message in _read(path, languages)[1])


def _read(path: Path, languages: tuple[str, str]) -> tuple[int, Iterator[tuple[int, str, str, str]]]:
    try:
        data = read_whole(path)
        catalogue = _parse_mo(data) if format_suffix(path) == ".mo" else parse_po(decode_po(data).text)
    except FileError as error:
        raise error.named(path) from None
    side = _translated_side(catalogue.metadata.get("Language", ""), languages, path)
    return side, ((line, pair[1 - side], pair[side], context) for line, pair, context in _pairs(catalogue))


def _require_msgstrs(lines: list[str]) -> None:
    """polib drops an entry without one, if a comment follows it."""
    waiting = None
    for number, line in enumerate([*lines, "#"], start=1):
        if waiting and line.startswith("#"):
            raise FileError("not PO: the entry has no msgstr", waiting)
        if line.startswith("msg"):
            waiting = None if line.startswith("msgstr") else waiting or number


def _parse_mo(data: bytes) -> Any:
    polib = require("polib", "documents", "a gettext catalogue")
    try:
        if b"\0" in data:  # which no file's name has, for polib would open that file
            return polib.mofile(data)
    except (OSError, struct.error, UnicodeError):
        pass
    raise FileError("not a whole MO file in the encoding that it declares")


def _translated_side(declared: str, languages: tuple[str, str], path: Path) -> int:
    """Which of the languages the translations are in. If the file does not say, it is the one that is not English."""
    code = re.split("[.@]", declared)[0]
    if not (own := by_code(code) or by_name(code)):
        english = next(iter(by_code("en")))
        return 0 if fit(english, languages[1]) and not fit(english, languages[0]) else 1
    fits = [max(fit(one, wanted) for one in own) for wanted in languages]
    if not any(fits):
        raise InputError(f"{path} is for the language {declared}, which is neither {' nor '.join(languages)}")
    return int(fits[1] >= fits[0])


def _pairs(catalogue: Any) -> Iterator[tuple[int, tuple[str, str], str]]:
    _, form = plural_rule(catalogue.metadata.get("Plural-Forms", "")) or (2, lambda count: int(count != 1))
    for number, entry in enumerate(catalogue, start=1):
        if "fuzzy" in getattr(entry, "flags", ()) or entry.msgid in CREDITS:
            continue
        pairs = [(entry.msgid, entry.msgstr)]
        if entry.msgid_plural:
            by_form = {form(1): entry.msgid, form(5): entry.msgid_plural}
            pairs = [(source, entry.msgstr_plural.get(place, "")) for place, source in by_form.items()]
        yield from ((getattr(entry, "linenum", number) or 1, pair, entry.msgctxt or "") for pair in pairs if all(pair))


def _stand_in(found: re.Match[str]) -> str:
    if found[0] == "\\\\":
        return found[0]
    escape = found[1]
    if escape is None:
        return chr(_STAND_INS + ord(found[0]))
    return chr(_STAND_INS + (7 if escape == "a" else int(escape[1:], 16) if escape[0] == "x" else int(escape, 8)))


def _meant(text: str) -> str:
    return _STAND_IN.sub(lambda found: chr(ord(found[0]) - _STAND_INS), text)
