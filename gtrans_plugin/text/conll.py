"""CoNLL files: a word on each line with its label last, and a blank line after each sentence."""

import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from .lines import BYTE_ORDER_MARK, input_name, read_exact_lines

DOCUMENT_START = "-DOCSTART-"
CELL = re.compile(r"[^ \t\r\n]+")  # other white space, such as a no-break space, can be a word
CONLL_U_COLUMNS = 10


class Sentence(NamedTuple):
    line: int  # of its first word
    words: list[str]
    labels: list[str]


def read_conll(path: Path | None, labelled: bool = True) -> Iterator[Sentence]:
    """Columns between the word and the label are skipped. Unless `labelled`, all but the words are."""
    for has_words, group in groupby(_rows(path, labelled), key=lambda row: bool(row[1])):
        if has_words:
            numbers, rows = zip(*group, strict=True)
            yield Sentence(numbers[0], [row[0] for row in rows], [row[-1] for row in rows] if labelled else [])


def _rows(path: Path | None, labelled: bool) -> Iterator[tuple[int, list[str]]]:
    """Each line's number and cells. Only equal counts of cells show that the last is a label."""
    first_line = columns = 0
    for number, line in enumerate(read_exact_lines(path), start=1):
        cells = CELL.findall(line.removeprefix(BYTE_ORDER_MARK))
        if not cells or cells[0] == DOCUMENT_START:
            yield number, []
            continue
        where = f"{input_name(path)}, line {number}"
        if not columns:
            first_line, columns = number, len(cells)
            if (columns >= CONLL_U_COLUMNS and cells[0] == "1") or (cells[0] == "#" and "=" in cells[2:3]):
                raise InputError(f"{where}: this is CoNLL-U; keep only its columns of words and labels")
        if labelled and len(cells) == 1:
            raise InputError(f"{where}: {cells[0]!r:.80} has no label")
        if labelled and len(cells) != columns:
            raise InputError(
                f"{where}: {len(cells)} columns, but line {first_line} has {columns}; "
                "one of them lacks its label, or has a space in its word"
            )
        yield number, cells
