"""Pairs from two files with one sentence on each line."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from ..text.lines import align, read_written_lines
from .columns import Reading, UntidyReading
from .contents import may_be_header
from .labels import best_places, read_label
from .quoting import QUOTED_LINE, split_at_quoting, unquoted
from .rows import HEAD_LINES

FEWEST_QUOTED_LINES = 3  # plain files seldom come from a spreadsheet, and a sentence may well be a quotation
INDEX_HEADER = re.compile(r"[,\t][\w-]+")  # pandas leaves the name of its index empty
INDEX = re.compile(r"\d*[,\t]")


def read_plain(paths: tuple[Path, ...], languages: tuple[str, str]) -> Reading:
    """Either file may be a column that a spreadsheet or pandas saved, with its name, its quoting and an index."""
    rows = enumerate(align(paths, [read_sentences(path) for path in paths]), start=1)
    head = list(islice(rows, HEAD_LINES))
    choice = f"{languages[0]} is {paths[0]} and {languages[1]} is {paths[1]}"
    if head and _is_header(head[0][1], languages):
        choice += f"; line 1 is a header, {' and '.join(map(repr, head.pop(0)[1]))}"
    pairs = ((number, source, target) for number, (source, target) in chain(head, rows))
    return UntidyReading(choice, pairs, may_be_header([row for _, row in head]))


def _is_header(lines: tuple[str, ...], languages: tuple[str, str]) -> bool:
    labels = list(map(read_label, lines))
    names_sides = {label.side for label in labels} == {0, 1}
    return names_sides or [label.text for label in labels] == ["0", "0"] or best_places(labels, languages) == [[0], [1]]


def read_sentences(path: Path) -> Iterator[str]:
    lines = read_written_lines(path)
    head = list(islice(lines, 3))
    lines, fewest = chain(head, lines), FEWEST_QUOTED_LINES
    if head[1:] and INDEX_HEADER.fullmatch(head[0]) and all(re.match(r"\d+[,\t]", line) for line in head[1:]):
        lines = (line[found.end() :] if (found := INDEX.match(line)) else line for line in lines)
        fewest = 1  # the index shows that pandas wrote it
    for is_quoted, part in split_at_quoting(lines, QUOTED_LINE, fewest):
        yield from ("" if line.isspace() else line for line in (map(unquoted, part) if is_quoted else part))
