"""XLIFF 1.2 and 2.0. A unit that has no translation gets one, with its source's inline codes, marked for review."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any

from ..corpus.xliff import NEEDS_REVIEW, UNTRANSLATED, WRAPPERS, is_version_2, language_holders, parse_xliff, units
from ..corpus.xml_tree import local_name
from .job import Job
from .segment import Code, Piece

FINISHED = ("translated", "reviewed", "signed-off", "final")
STARTS, ENDS = ("bpt", "bx", "sc", "sm"), ("ept", "ex", "ec", "em")
XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"


def rewrite(data: bytes | str, job: Job) -> bytes:
    file = parse_xliff(data)
    for holder, _, attribute in language_holders(file.root):
        job.require_target(holder.get(attribute), holder.sourceline)
        for unit in list(units(holder)):
            if _is_open(unit):
                _fill(unit, job, is_version_2(file.root))
                holder.set(attribute, holder.get(attribute) or job.target)
    return file.to_bytes()


def _is_open(unit: Any) -> bool:
    """Whether it waits for a translation. A target that someone wrote stays, unless its state calls it untranslated."""
    wishes = (element.get("translate") for element in (unit, *unit.iterancestors()))
    if next(filter(None, wishes), "yes") == "no" or unit.get("approved") == "yes" or _is_locked(unit):
        return False
    source, target = unit.find("{*}source"), unit.find("{*}target")
    state = unit.get("state") or (None if target is None else target.get("state"))
    if state in FINISHED or target is None or not "".join(target.itertext()).strip():
        return state not in FINISHED
    return state in UNTRANSLATED or (state == "initial" and list(source.itertext()) == list(target.itertext()))


def _is_locked(unit: Any) -> bool:
    """Each tool has an attribute of its own for that."""
    attributes = (item for element in unit.iter("{*}*") for item in element.items())
    return any(name.rpartition("}")[2] == "locked" and value not in ("false", "no", "0") for name, value in attributes)


def _fill(unit: Any, job: Job, is_version_2: bool) -> None:
    source = [*unit.iterchildren("{*}source", "{*}seg-source")][-1]
    target = unit.find("{*}target")
    if target is None:
        target = unit.makeelement(unit.find("{*}source").tag.removesuffix("source") + "target")
        indent = unit.text if (unit.text or "").isspace() else None
        source.addnext(target)
        target.tail, source.tail = source.tail, indent
    target.text, target[:] = source.text, [deepcopy(child) for child in source]
    if source.get(XML_SPACE):
        target.set(XML_SPACE, source.get(XML_SPACE))
    for part in [one for one in target.iter("{*}mrk") if one.get("mtype") == "seg"] or [target]:
        if pieces := job.translate(list(_pieces(part, job)), source.sourceline, keeps_lines=True):
            _set_content(part, pieces)
    if is_version_2:
        unit.attrib.update({"state": "translated", "subState": NEEDS_REVIEW})
    else:
        target.attrib.update({"state": "needs-review-translation", "state-qualifier": "mt-suggestion"})


def _pieces(element: Any, job: Job) -> Iterator[Piece]:
    yield from job.unwrapped(element.text or "")
    for child in element:
        name = local_name(child)
        if name in WRAPPERS and child.get("mtype") != "protected" and child.get("translate") != "no":
            start, end = Code.around(child)
            yield from (start, *_pieces(child, job), end)
        else:
            yield _code(child, name)
        yield from job.unwrapped(child.tail or "")


def _code(element: Any, name: str) -> Code:
    if not name:
        return Code("mark", element)
    key = element.get("startRef") or element.get("rid") or element.get("id", "")
    if name == "x" and key.startswith(("START_", "CLOSE_")):  # Angular's tags, such as `START_LINK_1` and `CLOSE_LINK`
        return Code("open" if key.startswith("START_") else "close", element, key[6:].rstrip("_0123456789"))
    if name in STARTS + ENDS:
        return Code("open" if name in STARTS else "close", element, key)
    if element.get("ctype") == "lb" or element.get("subType") == "xlf:lb":
        return Code("break", element)
    return Code("mark" if name in ("it", "cp") else "word", element)


def _set_content(element: Any, pieces: Sequence[Piece]) -> None:
    element.text, element[:] = None, []
    parents, last = [element], None
    for piece in pieces:
        if isinstance(piece, str) or isinstance(piece.value, str):
            text = piece if isinstance(piece, str) else piece.value
            if last is None:
                parents[-1].text = (parents[-1].text or "") + text
            else:
                last.tail = (last.tail or "") + text
        elif piece.kind == "close" and piece.is_element:
            last = parents.pop()
        else:
            last, piece.value.tail = piece.value, None
            parents[-1].append(last)
            if piece.is_element:
                last.text, last[:] = None, []
                parents, last = [*parents, last], None
