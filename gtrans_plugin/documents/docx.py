"""Word's documents: the paragraphs of the text, of tables, text boxes, headers, footers and notes."""

import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from copy import deepcopy
from itertools import groupby
from typing import Any, NamedTuple

from ..corpus.xml_tree import XmlFile, local_name
from ..text.encodings import FileError
from .job import Job
from .segment import Code, Kind, Piece

MOST_PARTS = 10_000
XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
_TEXT_PART = re.compile(r"word/(document|header|footer|footnotes|endnotes)\d*\.xml")
_RANGE = re.compile(r"(\w+)(Start|End)")  # of a bookmark or a comment
_STYLES = "word/styles.xml"
CONTAINERS = ("hyperlink", "ins", "moveTo", "smartTag", "customXml", "sdt", "sdtContent", "dir", "bdo")
PROPERTIES = ("pPr", "sdtPr", "sdtEndPr", "smartTagPr", "customXmlPr")  # they stay first in their element
OUTDATED = ("proofErr", "lastRenderedPageBreak", "softHyphen")  # they are about the old words
UNSEEN_STYLES = ("lang", "noProof")
KINDS: dict[str, Kind] = {"br": "break", "cr": "break", "tab": "gap", "ptab": "gap"}
KINDS |= dict.fromkeys(("fldSimple", "oMath", "oMathPara", "sym"), "word")


class Held(NamedTuple):
    """An element in a run, with that run's properties."""

    element: Any
    properties: Any


class Styled(NamedTuple):
    text: str
    properties: Any


def rewrite(data: bytes | str, job: Job) -> bytes:
    parts = _unpacked(data.encode() if isinstance(data, str) else data, job.max_bytes)
    names = [part.filename for part in parts]
    if not any(re.fullmatch(r"word/document\d*\.xml", name) for name in names):
        raise FileError("not a Word document: it has no word/document.xml")
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w") as archive:
        for part, content in parts.items():
            if _TEXT_PART.fullmatch(part.filename) or part.filename == _STYLES:
                content = _translate_part(content, part.filename, job)
            archive.writestr(zipfile.ZipInfo(part.filename, part.date_time), content, part.compress_type)
    return output.getvalue()


def _unpacked(data: bytes, max_bytes: int) -> dict[zipfile.ZipInfo, bytes]:
    """No more is read of a part than the size that it declares."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            parts = archive.infolist()
            if sum(part.file_size for part in parts) > max_bytes or len(parts) > MOST_PARTS:
                raise FileError(f"it expands past the limit of {max_bytes:,} bytes or {MOST_PARTS:,} parts")
            if any(part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for part in parts):
                raise FileError("not a Word document: it is packed in a way that Word does not use")
            return {part: archive.open(part).read(part.file_size + 1) for part in parts}
    except FileError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise FileError(f"not a whole Word document, or one with a password: {error}") from None


def _translate_part(content: bytes, name: str, job: Job) -> bytes:
    try:
        file = XmlFile(content)
    except FileError as error:
        raise FileError(f"{name}, line {error.line}: {error}") from None
    namespace = file.root.tag.removesuffix(local_name(file.root))
    for language in file.root.iter(f"{namespace}lang"):
        if job.is_source(language.get(f"{namespace}val", "")) and not job.is_source(job.target):
            language.set(f"{namespace}val", job.target)
    for number, paragraph in enumerate(list(file.root.iter(f"{namespace}p")), start=1):
        contents = list(_with_whole_fields(list(_contents(paragraph, namespace)), namespace))
        plain = _commonest_style(contents)
        place = f"paragraph {number} of {name.removeprefix('word/').removesuffix('.xml')}"
        if pieces := job.translate(list(_pieces(contents, _style(plain))), place):
            _set_content(paragraph, pieces, plain, namespace)
    return file.to_bytes()


def _contents(element: Any, namespace: str) -> Iterator[Styled | Code]:
    """A code's value is a list of elements, unless it is one end of a container."""
    for child in element:
        name = local_name(child)
        if name in CONTAINERS:
            start, end = Code.around(child)
            yield from (start, *_contents(child, namespace), end)
        elif end_of := _RANGE.fullmatch(name):
            key = end_of[1], child.get(f"{namespace}id")
            yield Code("open" if end_of[2] == "Start" else "close", [child], key)
        elif child.tag == f"{namespace}r":
            properties = child.find(f"{namespace}rPr")
            for inner in child:
                if (name := local_name(inner)) in ("t", "noBreakHyphen"):
                    yield Styled((inner.text or "").replace("\n", " ") if name == "t" else "\u2011", properties)
                elif name not in (*OUTDATED, "rPr"):
                    yield Code(KINDS.get(name, "mark"), [Held(inner, properties)])
        elif name not in OUTDATED + PROPERTIES:
            yield Code(KINDS.get(name, "mark"), [child])


def _with_whole_fields(contents: Sequence[Styled | Code], namespace: str) -> Iterator[Styled | Code]:
    """A field, such as a page's number, becomes one word. One that is a link becomes a pair around its text."""
    held: list[Styled | Code] = []
    stages: list[int] = []  # for each field that is open, where its result starts among what is held
    for one in contents:
        first = one.value[0] if isinstance(one, Code) and isinstance(one.value, list) else None
        stage = first.element.get(f"{namespace}fldCharType") if isinstance(first, Held) else None
        if stage == "begin":
            stages.append(0)
        if not stages:
            yield Code("gap", one.value) if stage and isinstance(one, Code) else one
            continue
        held.append(one)
        if stage == "separate":
            stages[-1] = len(held)
        elif stage == "end" and len(stages) > 1:
            stages.pop()
        elif stage == "end":
            yield from _field(held, stages.pop(), namespace)
            held = []
    if held:  # it goes on in later paragraphs, as a table of contents does
        start = stages[0] or len(held)
        yield from _field(held[:start], 0, namespace, "gap")
        yield from (
            _with_whole_fields(held[start:], namespace) if len(stages) == 1 else _field(held[start:], 0, namespace)
        )


def _field(held: Sequence[Styled | Code], result: int, namespace: str, kind: Kind = "word") -> Iterator[Styled | Code]:
    items = [item for one in held for item in (one.value if _is_plain_code(one) else [one])]  # type: ignore[union-attr]
    command = "".join(item.element.text or "" for item in items[:result] if isinstance(item, Held))
    ends = Counter(item.value for item in items if isinstance(item, Code))
    if 1 in ends.values():  # it ends within a link or the like, so it cannot move as a whole
        yield from (Code("gap", one.value) if _is_plain_code(one) else one for one in held)  # type: ignore[union-attr]
    elif command.split()[:1] == ["HYPERLINK"] and not any(isinstance(item, Code) for item in items[:result]):
        yield Code("open", items[:result], "field")
        yield from _with_whole_fields(held[result:-1], namespace)
        yield Code("close", items[-1:], "field")
    else:
        yield Code(kind, items)


def _is_plain_code(one: Styled | Code) -> bool:
    return isinstance(one, Code) and isinstance(one.value, list)


def _style(properties: Any) -> tuple[Any, ...]:
    """Word cuts runs for many reasons that no reader sees, such as its spelling checker."""
    seen = [] if properties is None else [one for one in properties if local_name(one) not in UNSEEN_STYLES]
    return tuple((inner.tag, *sorted(inner.items())) for one in seen for inner in one.iter())


def _commonest_style(contents: Sequence[Styled | Code]) -> Any:
    """The properties of the paragraph's ordinary text: the plainest of those outside links, and then the commonest."""
    sizes: Counter[tuple[Any, ...]] = Counter()
    examples: dict[tuple[Any, ...], Any] = {}
    for one in contents:
        if isinstance(one, Styled) and one.text.strip():
            sizes[_style(one.properties)] += len(one.text)
            examples.setdefault(_style(one.properties), one.properties)
    return examples[min(sizes, key=lambda style: (len(style), -sizes[style]))] if sizes else None


def _pieces(contents: Sequence[Styled | Code], plain: tuple[Any, ...]) -> Iterator[Piece]:
    for style, run in groupby(contents, lambda one: _style(one.properties) if isinstance(one, Styled) else None):
        items: list[Any] = list(run)
        if style is None:
            yield from items
            continue
        text, own = "".join(one.text for one in items), Styled("", items[0].properties)
        if style == plain or text.isspace():
            yield text
        else:
            yield from (Code("open", own), text, Code("close", own))


def _set_content(paragraph: Any, pieces: Sequence[Piece], plain: Any, namespace: str) -> None:
    parents, styles = [paragraph], [plain]

    def empty(element: Any) -> None:
        element[:] = [child for child in element if local_name(child) in PROPERTIES]

    def add(item: Any) -> None:
        if isinstance(item, Code) and item.kind == "open":
            parents[-1].append(item.value)
            parents.append(item.value)
            empty(item.value)
        elif isinstance(item, Code):
            parents.pop()
        elif isinstance(item, Styled):
            text = paragraph.makeelement(f"{namespace}t", {XML_SPACE: "preserve"})
            text.text = item.text
            add(Held(text, item.properties))
        elif isinstance(item, Held):
            run = paragraph.makeelement(f"{namespace}r")
            parents[-1].append(run)
            run.extend([item.element] if item.properties is None else [deepcopy(item.properties), item.element])
        else:
            parents[-1].append(item)

    empty(paragraph)
    for piece in pieces:
        if isinstance(piece, str):
            add(Styled(piece, styles[-1]))
        elif isinstance(piece.value, Styled):
            styles = [*styles, piece.value.properties] if piece.kind == "open" else styles[:-1]
        else:
            for item in piece.value if isinstance(piece.value, list) else [piece]:
                add(item)
