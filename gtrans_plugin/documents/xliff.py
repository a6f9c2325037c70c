"""XLIFF 1.2 and 2.0. A segment that has no translation gets one, with its source's inline codes, marked for review."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from typing import Any

from ..corpus.xliff import (
    NEEDS_REVIEW,
    UNTRANSLATED,
    WRAPPERS,
    context_of,
    is_version_2,
    language_holders,
    parse_xliff,
    spelled_tag,
    units,
)
from ..corpus.xml_tree import local_name
from . import icu
from .job import Job
from .segment import Code, Piece

FINISHED = ("translated", "reviewed", "signed-off", "final")
STARTS, ENDS = ("bpt", "bx", "sc", "sm"), ("ept", "ex", "ec", "em")
CONFIRMED = ("Translated", "ApprovedTranslation", "ApprovedSignOff")  # Trados's states
XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"


def declared_target(data: bytes | str) -> str | None:
    return next((holder.get(target) for holder, _, target in language_holders(parse_xliff(data).root)), None)


def rewrite(data: bytes | str, job: Job) -> bytes:
    file = parse_xliff(data)
    for holder, source, target in language_holders(file.root):
        job.require_source(holder.get(source), holder.sourceline)
        job.require_target(holder.get(target), holder.sourceline)
        for unit in list(units(holder)):
            if _may_change(unit, job) and _fill(unit, job):
                _mark_for_review(unit, is_version_2(file.root))
                holder.set(target, holder.get(target) or job.target)
    return file.to_bytes()


def _state(unit: Any) -> str | None:
    target = unit.find("{*}target")
    return unit.get("state") or (None if target is None else target.get("state"))


def _may_change(unit: Any, job: Job) -> bool:
    wishes = (element.get("translate") for element in (unit, *unit.iterancestors()))
    if next(filter(None, wishes), "yes") == "no" or unit.get("approved") == "yes" or _state(unit) in FINISHED:
        return False
    of_segments = {inner for one in _definitions(unit).values() for inner in one.iter()} | set(unit.iter("{*}mrk"))
    own = (element for element in (*unit.iter("{*}*"), *unit.iterancestors()) if element not in of_segments)
    return not any(map(_is_locked, own)) and not job.is_foreign(unit.find("{*}source").get(XML_LANG))


def _is_locked(element: Any) -> bool:
    """Each tool has an attribute of its own for that."""
    items = element.items()
    return any(name.rpartition("}")[2] == "locked" and value not in ("false", "no", "0") for name, value in items)


def _definitions(unit: Any) -> dict[str, Any]:
    """Trados keeps each segment's lock and state beside the texts."""
    return {one.get("id", "").replace(" ", "_x0020_"): one for one in unit.iterfind("{*}seg-defs/{*}seg")}


def _segments(element: Any) -> dict[str, Any]:
    marks = (one for one in element.iter("{*}mrk") if one.get("mtype") == "seg")
    return {one.get("mid") or str(number): one for number, one in enumerate(marks, start=1)}


def _is_empty(element: Any) -> bool:
    return element is None or not "".join(element.itertext()).strip()


def _fill(unit: Any, job: Job) -> bool:
    """Whether anything waited. What someone wrote stays, unless its state calls it untranslated."""
    source, target = [*unit.iterchildren("{*}source", "{*}seg-source")][-1], unit.find("{*}target")
    is_copy = target is not None and list(source.itertext()) == list(target.itertext())
    is_new = _state(unit) in UNTRANSLATED or (_state(unit) == "initial" and is_copy)
    sources, definitions = _segments(source), _definitions(unit)
    targets = {} if target is None else _segments(target)

    def is_open(mid: str) -> bool:
        about = [one for one in (sources[mid], targets.get(mid), definitions.get(mid)) if one is not None]
        is_closed = any(_is_locked(one) or one.get("conf") in CONFIRMED for one in about)
        return not is_closed and (is_new or _is_empty(targets.get(mid)))

    is_unwritten = is_new or _is_empty(target)
    waiting = list(filter(is_open, sources)) if targets or is_unwritten else []
    if not (waiting if sources else is_unwritten):
        return False
    whole = [unit] if local_name(unit) == "trans-unit" else unit.getparent()  # a message may span a unit's segments
    texts = (text for one in whole for own in one.iterchildren("{*}source") for text in own.itertext())
    if len(whole) == 1 or unit.getprevious() is None or local_name(unit.getprevious()) not in ("segment", "ignorable"):
        icu.require_sound("".join(texts), source.sourceline)

    if target is None:
        target = unit.makeelement(unit.find("{*}source").tag.removesuffix("source") + "target")
        indent = unit.text if (unit.text or "").isspace() else None
        source.addnext(target)
        target.tail, source.tail = source.tail, indent
    if not sources or targets.keys() != sources.keys():
        _copy_content(source, target)
        for mid, part in _segments(target).items():
            _copy_content(targets.get(mid, []), part)
    if source.get(XML_SPACE):
        target.set(XML_SPACE, source.get(XML_SPACE))
    parts = _segments(target)
    for own, part in [(sources[mid], parts[mid]) for mid in waiting] or [(source, target)]:
        _copy_content(own, part)
        if pieces := job.translate_message(list(_pieces(part, job)), source.sourceline, context_of(unit)):
            _set_content(part, pieces)
    for mid in definitions.keys() & waiting:
        definitions[mid].attrib.update({"conf": "Draft", "origin": "mt"})
    return True


def _copy_content(source: Any, target: Any) -> None:
    target.text, target[:] = getattr(source, "text", None), [deepcopy(child) for child in source]


def _mark_for_review(unit: Any, is_version_2: bool) -> None:
    if is_version_2:
        unit.attrib.update({"state": "translated", "subState": NEEDS_REVIEW})
    else:
        unit.find("{*}target").attrib.update({"state": "needs-review-translation", "state-qualifier": "mt-suggestion"})


def _pieces(element: Any, job: Job) -> Iterator[Piece]:
    yield from job.unwrapped(element.text or "")
    for child in element:
        name = local_name(child)
        if name in WRAPPERS and child.get("mtype") != "protected" and child.get("translate") != "no":
            start, end = Code.around(child, spelled_tag(child), f"</{name}>")
            yield from (start, *_pieces(child, job), end)
        else:
            yield replace(_code(child, name), spelling=spelled_tag(child))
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
