"""Pairs from a TMX translation memory."""

import gzip
import zlib
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from lxml import etree  # type: ignore[import-untyped]

from ..errors import InputError
from ..text.lines import tidy
from .languages import closest_tags, subtags

XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
CODES = ("bpt", "ept", "it", "ph", "ut")  # these hold the original document's markup


def read_tmx(path: Path, languages: tuple[str, str]) -> Iterator[tuple[int, str, str]]:
    """Each unit's line number, source and target. A side that a unit lacks is empty."""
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
        if source or target:
            yield unit.sourceline, source, target
    if not has_pair:
        found = f"its languages are {', '.join(sorted(seen))}" if seen else "it has no <tu> with a <tuv>"
        raise InputError(f"{path} has no unit in both {languages[0]} and {languages[1]}: {found}")


def _units(path: Path) -> Iterator[Any]:
    """The <tu> elements, each forgotten once the next is asked for."""
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
            safely = {"resolve_entities": False, "load_dtd": False, "no_network": True}
            for event, element in etree.iterparse(stream, ("start", "end"), tag=("{*}tmx", "{*}tu"), **safely):
                if etree.QName(element).localname == "tmx":
                    _refuse_entities(element, path)
                elif event == "end":
                    yield element
                    element.clear()
                    while element.getprevious() is not None:
                        del element.getparent()[0]
    except etree.XMLSyntaxError as error:
        raise InputError(f"{path}: not well-formed XML: {tidy(error.msg)}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _refuse_entities(root: Any, path: Path) -> None:
    declarations = root.getroottree().docinfo.internalDTD
    if declarations is not None and (entities := declarations.entities()):
        raise InputError(f"{path} declares the entity &{entities[0].name};, and entities are not expanded")


@lru_cache(maxsize=256)
def _places(tags: tuple[str, ...], languages: tuple[str, str]) -> tuple[int | None, ...]:
    """Where each language is among a unit's tags. Of alternatives under one tag, the first counts."""
    places: list[int | None] = []
    for language, other in (languages, languages[::-1]):
        fitting = [place for place in closest_tags(language, tags) if subtags(tags[place]) != subtags(other)]
        if len({tuple(subtags(tags[place])) for place in fitting}) > 1:
            choices = " or ".join(tags[place] for place in fitting)
            raise InputError(f"{language} may be {choices}; give one of them as the language")
        places.append(fitting[0] if fitting else None)
    return (places[0], None) if places[0] == places[1] else tuple(places)


def _segment(variant: Any) -> str:
    return tidy(" ".join(map(_text, variant.iterchildren("{*}seg"))))


def _text(element: Any) -> str:
    parts = [element.text or ""]
    for child in element:
        if child.tag is etree.Entity:
            raise InputError(f"the entity {child.text} is not expanded; write the character itself")
        is_element = isinstance(child.tag, str)  # and not a comment
        if is_element and etree.QName(child).localname not in CODES:
            parts.append(_text(child))
        parts.append(child.tail or "")
    return "".join(parts)
