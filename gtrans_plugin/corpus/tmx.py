"""Pairs from a TMX translation memory."""

import html
import io
import re
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from lxml import etree  # type: ignore[import-untyped]

from ..errors import InputError
from ..text.lines import open_input, tidy
from ..text.words import is_unspaced
from .columns import Numbered, Reading, UntidyReading
from .labels import Label, best_places
from .languages import by_code, by_name

XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
CHUNK_CHARACTERS = 1 << 16
# By the first two bytes, as XML defines it. Latin-1 passes the bytes of any other encoding on unchanged.
WIDE_ENCODINGS = {b"\xff\xfe": "utf-16-le", b"<\0": "utf-16-le", b"\xfe\xff": "utf-16-be", b"\0<": "utf-16-be"}
# XML forbids control characters, but tools copy them from Word: its breaks, and its unbreakable and optional hyphens.
CONTROL = re.compile(r"&#(?:x0*(1?[0-9a-fA-F])|0*([12]?[0-9]|3[01]));|[\0-\x08\x0b\x0c\x0e-\x1f]")
CONTROL_MEANINGS = dict.fromkeys(range(0x09, 0x0F), " ") | {0x1E: "-"}
UNFINISHED_REFERENCE = re.compile(r"(?:&#?\w{0,10})?\Z")

CODES = ("bpt", "ept", "it", "ph", "ut")  # these hold the original document's markup
MARKUP = re.compile(r"\s*(?:<|\{?\\|\}\s*$)")  # of XML or RTF
SHOWN_TEXT = re.compile(r'\b(?:equiv-text|val)="([^"]*)"')  # where a tool's own tag keeps what it stands for
BREAK = re.compile(
    r"<(?:/|\w+:)?(?:br|cr|hr|p|div|li|t[dhr]|h[1-6]|tab|line-break)\b|\\(?:par|line|tab|page|[nrt])\b|^\s+$", re.I
)
BREAK_TYPES = ("lb", "pb", "cb", "x-lb", "x-tab")
GAP = "\0"  # where something without text stood, such as an image


def read_tmx(path: Path, languages: tuple[str, str]) -> Reading:
    """A side that a unit lacks is empty."""
    choice = f"{languages[0]} and {languages[1]} are found by each unit's language tags"
    return UntidyReading(choice, _pairs(path, languages))


def _pairs(path: Path, languages: tuple[str, str]) -> Iterator[Numbered]:
    seen: set[str] = set()
    has_pair = False
    for unit in _units(path):
        variants = list(unit.iterchildren("{*}tuv"))
        tags = tuple(variant.get(XML_LANG) or variant.get("lang", "") for variant in variants)  # `lang` is TMX 1.1's
        seen.update(tags)
        try:
            places = _places(tags, languages)
            source, target = ("" if place is None else _segment(variants[place]) for place in places)
        except InputError as error:
            raise InputError(f"{path}, line {unit.sourceline}: {error}") from None
        has_pair = has_pair or None not in places
        if source.strip() or target.strip():
            yield unit.sourceline, source, target
    if not has_pair:
        found = f"its languages are {', '.join(sorted(seen))}" if seen else "it has no <tu> with a <tuv>"
        raise InputError(f"{path} has no unit in both {languages[0]} and {languages[1]}: {found}")


def _units(path: Path) -> Iterator[Any]:
    """The <tu> elements, each forgotten once the next is asked for."""
    safely = {"resolve_entities": False, "load_dtd": False, "no_network": True}
    parser = etree.XMLPullParser(("start", "end"), tag=("{*}tmx", "{*}tu"), **safely)
    try:
        for chunk in _without_controls(path):
            parser.feed(chunk)
            for event, element in parser.read_events():
                if etree.QName(element).localname == "tmx":
                    _refuse_entities(element, path)
                elif event == "end":
                    yield element
                    element.clear()
                    while element.getprevious() is not None:
                        del element.getparent()[0]
        parser.close()
    except etree.XMLSyntaxError as error:
        raise InputError(f"{path}: not well-formed XML: {tidy(error.msg or 'it is empty')}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} starts as UTF-16, but is not whole UTF-16") from None


def _without_controls(path: Path) -> Iterator[bytes]:
    def meaning(found: re.Match[str]) -> str:
        code = int(found[1], 16) if found[1] else int(found[2]) if found[2] else ord(found[0])
        return CONTROL_MEANINGS.get(code, "")

    with open_input(path) as stream:
        encoding = WIDE_ENCODINGS.get(stream.peek(2)[:2], "latin-1")
        with io.TextIOWrapper(stream, encoding) as reader:
            text = ""
            while more := reader.read(CHUNK_CHARACTERS):
                text += more
                end = UNFINISHED_REFERENCE.search(text, max(len(text) - 12, 0)).start()  # type: ignore[union-attr]
                yield CONTROL.sub(meaning, text[:end]).encode(encoding)
                text = text[end:]
            yield text.encode(encoding)


def _refuse_entities(root: Any, path: Path) -> None:
    declarations = root.getroottree().docinfo.internalDTD
    if declarations is not None and (entities := declarations.entities()):
        raise InputError(f"{path} declares the entity &{entities[0].name};, and entities are not expanded")


@lru_cache(maxsize=256)
def _places(tags: tuple[str, ...], languages: tuple[str, str]) -> tuple[int | None, ...]:
    """Where each language is among a unit's tags. Of alternatives under one tag, the first counts."""
    labels = [Label(tag, by_code(tag) or by_name(tag)) for tag in tags]
    found = best_places(labels, languages)
    for language, places in zip(languages, found, strict=True):
        if len({labels[place].named for place in places}) > 1:
            choices = " or ".join(tags[place] for place in places)
            raise InputError(f"{language} may be {choices}; give one of them as the language")
    return tuple(places[0] if places else None for places in found)


def _segment(variant: Any) -> str:
    first, *others = " ".join(map(_text, variant.iterchildren("{*}seg"))).split(GAP)
    parts = [first]
    for part in filter(None, others):
        joins_words = all(edge.isalnum() and not is_unspaced(edge) for edge in (parts[-1][-1:], part[0]))
        parts.append(f" {part}" if joins_words else part)
    return "".join(parts)


def _text(element: Any) -> str:
    parts = [element.text or ""]
    for child in element:
        if child.tag is etree.Entity:
            raise InputError(f"the entity {child.text} is not expanded; write the character itself")
        if isinstance(child.tag, str):  # and not a comment
            name = etree.QName(child).localname
            parts.append(_code_as_text(child, stands_alone=name in ("ph", "ut")) if name in CODES else _text(child))
        parts.append(child.tail or "")
    return "".join(parts)


def _code_as_text(element: Any, stands_alone: bool) -> str:
    """A break is a space, a field such as `{0}` stays, and formatting is nothing."""
    code = element.text or ""
    if (shown := SHOWN_TEXT.search(code)) and not code.startswith("<w:"):  # Word's `val` is a setting
        code = html.unescape(shown[1])
    if BREAK.search(code) or element.get("type") in BREAK_TYPES:
        return " "
    if stands_alone and code and not MARKUP.match(code):
        return html.unescape(code)
    return GAP if stands_alone and (not code or code.endswith("/>")) else ""
