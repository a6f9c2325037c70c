"""The rows and cells of TSV and CSV files."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, count, islice
from pathlib import Path

from ..errors import InputError
from .quoting import QUOTED_IN_TABLE, split_at_quoting, unquoted

HEAD_LINES = 100  # the delimiter and the header are found in these
DELIMITERS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar"}
STATED_DELIMITER = re.compile(r'"?sep=([\t,;|])"?[\t,;| ]*', re.IGNORECASE)  # Excel's first line

Row = tuple[int, list[str]]  # the line that it starts on, and its cells


def read_rows(lines: Iterator[str], path: Path, has_header: Callable[[list[Row]], bool]) -> tuple[Iterator[Row], str]:
    """The rows that hold text, and their delimiter's name. It is a tab, unless the name or first line says CSV."""
    head = list(islice(lines, HEAD_LINES))
    if stated := head and STATED_DELIMITER.fullmatch(head[0]):
        head[0], delimiter = "", stated[1]
    else:
        delimiter = _find_delimiter(head, path, has_header) if format_suffix(path) == ".csv" else "\t"
    rows = _rows(chain(head, lines), delimiter, path)
    return (row for row in rows if any(map(str.strip, row[1]))), DELIMITERS[delimiter]


def format_suffix(path: Path) -> str:
    """`.csv` for `Terms.CSV` and for `terms.csv.gz`."""
    return Path(path.name.removesuffix(".gz")).suffix.lower()


def filled(cells: list[str]) -> list[int]:
    return [place for place, cell in enumerate(cells) if cell.strip()]


def _rows(lines: Iterator[str], delimiter: str, path: Path) -> Iterator[Row]:
    return _tsv_rows(lines, path) if delimiter == "\t" else _csv_rows(lines, delimiter, path)


def _tsv_rows(lines: Iterator[str], path: Path) -> Iterator[Row]:
    numbers = count(1)
    for is_quoted, part in split_at_quoting(lines, QUOTED_IN_TABLE):
        if is_quoted:
            yield from _csv_rows(part, "\t", path, first_line=next(numbers))
            return
        for line in part:
            cells = line.split("\t")
            if '""' in line:  # a file that was joined from two may have a spreadsheet's rows among the others
                cells = [unquoted(cell) if cell[1:-1].count('""') > 1 else cell for cell in cells]
            yield next(numbers), cells


def _csv_rows(lines: Iterable[str], delimiter: str, path: Path, first_line: int = 1) -> Iterator[Row]:
    ended = (line.rstrip(" ") + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = first_line
    try:
        for cells in reader:
            yield number, cells
            number = first_line + reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, line {number}: not CSV ({error}); check the quotation marks of this row") from None


def _find_delimiter(head: list[str], path: Path, has_header: Callable[[list[Row]], bool]) -> str:
    """The one that shows a header, or else gives most rows one width. `csv.Sniffer` is misled by prose."""
    scores = {}
    for delimiter in DELIMITERS:
        rows: list[Row] = []
        with suppress(InputError):  # the rows before a wrong or cut quotation still count
            rows.extend(row for row in _rows(iter(head), delimiter, path) if filled(row[1]))
        widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
        scores[delimiter] = (has_header(rows), max(widths.values(), default=0))
    best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
    if len(best) == len(DELIMITERS):
        return ","
    if len(best) > 1 and best[0] != "\t":
        raise InputError(
            f"{path}: a {DELIMITERS[best[0]]} or a {DELIMITERS[best[1]]} may separate its columns; "
            f"add a header row, or a first line such as sep={best[1]}"
        )
    return best[0]
