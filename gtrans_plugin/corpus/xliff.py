"""The units of XLIFF 1.2 and 2.0, and the pairs among them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..text.encodings import FileError, read_whole
from .columns import Reading
from .labels import Label, best_places
from .languages import by_code
from .tmx import BREAK, MARKUP
from .xml_tree import XmlFile, local_name

NEEDS_REVIEW = "gtrans:needs-review"  # XLIFF 2.0 leaves such finer states to each tool
UNTRANSLATED = ("new", "needs-translation")
WRAPPERS = ("g", "pc", "mrk")  # the inline elements whose content is text, and not the original document's markup


def parse_xliff(data: bytes | str) -> XmlFile:
    file = XmlFile(data)
    if local_name(file.root) != "xliff":
        raise FileError(f"not XLIFF: its root is <{local_name(file.root)}>", file.root.sourceline)
    return file


def is_version_2(root: Any) -> bool:
    return root.get("version", "").startswith("2")


def language_holders(root: Any) -> Iterator[tuple[Any, str, str]]:
    """Each element that names its units' languages, and its attributes for the source and the target."""
    if is_version_2(root):
        yield root, "srcLang", "trgLang"
    else:
        yield from ((file, "source-language", "target-language") for file in root.iterchildren("{*}file"))


def units(holder: Any) -> Iterator[Any]:
    """The elements with a source and perhaps a target. Suggestions, in `alt-trans` or `match`, are none."""
    return (unit for unit in holder.iter("{*}trans-unit", "{*}segment") if unit.find("{*}source") is not None)


def context_of(unit: Any) -> str:
    """What tells apart units that read the same: gettext's context, or Angular's meaning."""
    notes = unit.iter("{*}context", "{*}note") if local_name(unit) == "trans-unit" else _notes_beside(unit)
    kinds = {"x-gettext-msgctxt", "meaning"}
    return next((note.text or "" for note in notes if kinds.intersection(note.values())), "")


def _notes_beside(segment: Any) -> Iterator[Any]:
    for child in segment.getparent():
        if local_name(child) == "segment":
            break
        yield from child.iterchildren("{*}note")


def spelled_tag(element: Any) -> str:
    """An inline element's start, as a memory knows it in any file."""
    return f"<{local_name(element)} {element.get('id') or element.get('startRef', '')}>"


def read_xliff(path: Path, languages: tuple[str, str]) -> Reading:
    """The units whose target is neither missing nor marked as unfinished."""
    finished = _finished(_root(path), languages, path)
    pairs = ((unit.sourceline, _text(source), _text(target)) for unit, source, target in finished)
    return Reading(f"{languages[0]} and {languages[1]} are found by the file's languages", pairs)


def read_xliff_messages(path: Path, languages: tuple[str, str]) -> Iterator[tuple[str, str, str]]:
    """The same pairs with their contexts. One with inline codes comes a second time, with those spelled out."""
    for unit, source, target in _finished(_root(path), languages, path):
        for text in (_text, _spelled) if len(source) else (_text,):
            yield text(source), text(target), context_of(unit)


def _root(path: Path) -> Any:
    try:
        return parse_xliff(read_whole(path)).root
    except FileError as error:
        raise error.named(path) from None


def _spelled(element: Any) -> str:
    parts = [element.text or ""]
    for child in element:
        name = local_name(child)
        parts += [spelled_tag(child), f"{_spelled(child)}</{name}>" if name in WRAPPERS else "", child.tail or ""]
    return "".join(parts)


def _finished(root: Any, languages: tuple[str, str], path: Path) -> Iterator[tuple[Any, Any, Any]]:
    for holder, *attributes in language_holders(root):
        tags = [holder.get(name, "") for name in attributes]
        places = best_places([Label(tag, by_code(tag)) for tag in tags], languages)
        if any(tag and [place] not in places for place, tag in enumerate(tags)):
            raise InputError(
                f"{path}, line {holder.sourceline}: its languages are {' and '.join(filter(None, tags))}, "
                f"and not {' and '.join(languages)}"
            )
        is_reversed = places[0] == [1] or places[1] == [0]
        for unit in units(holder):
            target = unit.find("{*}target")
            if target is not None and not _is_unfinished(unit, target):
                sides = unit.find("{*}source"), target
                if all(_text(side).strip() for side in sides):
                    yield unit, sides[is_reversed], sides[not is_reversed]


def _is_unfinished(unit: Any, target: Any) -> bool:
    state = target.get("state") or unit.get("state", "")
    is_open = state in ("new", "initial") or state.startswith("needs-") or unit.get("subState") == NEEDS_REVIEW
    return is_open and unit.get("approved") != "yes"


def _text(element: Any) -> str:
    """A break is a space, a field such as `{0}` stays, and formatting is nothing."""
    parts = [element.text or ""]
    for child in element:
        name = local_name(child)
        if name in WRAPPERS:
            parts.append(_text(child))
        elif name in ("x", "ph"):
            code = child.get("equiv-text") or child.get("equiv") or child.get("disp") or child.text or ""
            is_break = BREAK.search(code) or child.get("ctype") == "lb" or child.get("subType") == "xlf:lb"
            parts.append(" " if is_break or not code else "" if MARKUP.match(code) else code)
        parts.append(child.tail or "")
    return "".join(parts)
