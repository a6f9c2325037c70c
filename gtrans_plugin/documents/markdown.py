"""Markdown: CommonMark with tables, footnotes, formulas and front matter. Only translated text is written anew."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from ..text.encodings import LINE, FileError, decode
from .html import translate_html
from .job import Job
from .markdown_inline import Inline, make_parser

_TOML_FRONT_MATTER = re.compile(r"\+\+\+[ \t]*[\r\n].*?[\r\n]\+\+\+", re.DOTALL)

Edit = tuple[int, int, str]  # the start and the end of some text in the file, and what takes its place


def rewrite(data: bytes | str, job: Job) -> bytes:
    file = decode(data)
    front = _TOML_FRONT_MATTER.match(file.text)
    source = re.sub(r"[^\r\n]", " ", front[0]) + file.text[front.end() :] if front else file.text
    parts, done = [], 0
    for start, end, text in _edits(source, file.line_end, job):
        parts += [file.text[done:start], text]
        done = end
    return file.encode("".join([*parts, file.text[done:]]))


def _edits(source: str, line_end: str, job: Job) -> Iterator[Edit]:
    environment: dict[str, Any] = {}
    tokens = make_parser().parse(source, environment)
    found = list(LINE.finditer(source))
    lines, starts = [line[0] for line in found], [line.start() for line in found]
    taken: defaultdict[int, int] = defaultdict(int)  # how far the cells of each row reach
    for opening, token in zip([None, *tokens], tokens, strict=False):
        if token.type == "html_block":
            first, last = token.map
            raw = "".join(lines[first:last])
            if raw.split() == token.content.split():  # and so no marks of a list or a quotation lie among its tags
                with suppress(FileError):  # a tag that goes on after an empty line
                    yield starts[first], starts[first] + len(raw), translate_html(raw, job, first + 1)
        elif token.type == "inline" and token.content and opening:
            first = token.map[0]
            is_cell = opening.tag in ("td", "th")
            place = "cell" if is_cell else "heading" if opening.markup.startswith("#") else "paragraph"
            text = Inline(place, environment, job, first + 1).translate(token.children)
            if is_cell:
                raw = token.content.replace("|", "\\|")
                start = lines[first].find(raw, taken[first])
                taken[first] = start + len(raw)
                if text is not None and start >= 0:
                    yield starts[first] + start, starts[first] + taken[first], text.replace("|", "\\|")
            elif text is not None:
                yield _in_place_of(token.content.split("\n"), text, lines, starts, first, line_end)


def _in_place_of(
    old: Sequence[str], text: str, lines: Sequence[str], starts: Sequence[int], first: int, line_end: str
) -> Edit:
    """Each old line is the end of one in the file, after the marks of the lists and quotations that it lies in."""
    old = [line.strip() for line in old]
    first = next(place for place in range(first, len(lines)) if old[0] in lines[place])
    last = first + len(old) - 1
    indent = lines[first + 1][: lines[first + 1].rfind(old[1])] if len(old) > 1 else ""
    start, end = lines[first].rfind(old[0]), lines[last].rfind(old[-1]) + len(old[-1])
    return starts[first] + start, starts[last] + end, text.replace("\n", line_end + indent)
