"""Pairs from TSV and CSV files."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, zip_longest
from pathlib import Path

from ..errors import InputError
from ..text.lines import BYTE_ORDER_MARK, read_exact_lines, tidy
from .columns import choose_columns, find_columns, is_header, parse_columns

HEAD_LINES = 100  # the delimiter and the header are found in these
DELIMITERS = {"\t": "tab", ",": "comma", ";": "semicolon", "|": "bar"}
QUOTED_CELL = re.compile(r'"([^"]|"")*"')

Row = tuple[int, list[str]]  # the line that it starts on, and its cells


def read_table(path: Path, languages: tuple[str, str], columns: str | None) -> Iterator[tuple[int, str, str]]:
    """Each row's line number, source and target. A file is CSV if its name says so, and otherwise TSV."""
    rows, delimiter = _read_rows(path, languages, columns)
    head = list(islice(rows, HEAD_LINES))
    if not head:
        raise InputError(f"{path} is empty")
    header = _find_header(head, languages, columns)
    number, cells = _first_full_row(head) or head[0]
    if len(cells) < 2:
        hint = "" if format_suffix(path) == ".csv" else "; the name of a CSV file must end in .csv"
        raise InputError(f"{path}, line {number}: one column, with no {DELIMITERS[delimiter]} before a second{hint}")

    filled = _filled(cells)
    if header is None and columns is None and len(filled) <= 2:
        source, target = filled if len(filled) == 2 else (0, 1)
        width = target + 1
    else:
        source, target = choose_columns([tidy(cell) for cell in cells], languages, columns, f"{path}, line {number}")
        width = max(source, target, *filled) + 1 if header is not None else len(cells)
    header_names = None if header is None else (tidy(cells[source]), tidy(cells[target]))

    needed = max(source, target) + 1
    for number, cells in chain(head if header is None else head[header + 1 :], rows):
        if len(cells) < needed or (len(cells) > width and _filled(cells[width:])):
            found = "one column" if len(cells) == 1 else f"{len(cells)} columns"
            hint = f"; is there a {DELIMITERS[delimiter]} within its text?" * (len(cells) > width)
            raise InputError(f"{path}, line {number}: {found}, where the table has {width}{hint}")
        pair = tidy(cells[source]), tidy(cells[target])
        if pair != header_names:  # files that were joined repeat their header
            yield number, *pair


def format_suffix(path: Path) -> str:
    """`.csv` for `Terms.CSV` and for `terms.csv.gz`."""
    return Path(path.name.removesuffix(".gz")).suffix.lower()


def _read_rows(path: Path, languages: tuple[str, str], columns: str | None) -> tuple[Iterator[Row], str]:
    """The rows that hold text, and their delimiter."""
    lines = (line.removeprefix(BYTE_ORDER_MARK).rstrip("\r\n") for line in read_exact_lines(path))
    head = list(islice(lines, HEAD_LINES))
    stated = re.fullmatch(r'"?sep=([\t,;|])"?', head[0]) if head else None  # Excel's way to state it
    if stated:
        head[0] = ""
    if format_suffix(path) == ".csv":
        delimiter = stated[1] if stated else _find_delimiter(head, path, languages, columns)
        rows = _csv_rows(chain(head, lines), delimiter, path)
    else:
        delimiter = "\t"
        _refuse_quoted_cells(head, path)
        rows = ((number, line.split("\t")) for number, line in enumerate(chain(head, lines), start=1))
    return (row for row in rows if any(map(str.strip, row[1]))), delimiter


def _refuse_quoted_cells(head: list[str], path: Path) -> None:
    """Refuses a TSV file whose quotation marks seem all to be a spreadsheet's, as they would be taken for text."""
    cells = [cell for line in head for cell in line.split("\t") if cell]
    quoted = [cell for cell in cells if '"' in cell]
    has_doubled_marks = any('""' in cell[1:-1] for cell in quoted)
    if all(map(QUOTED_CELL.fullmatch, quoted)) and (has_doubled_marks or len(quoted) == len(cells) > 4):
        raise InputError(
            f"{path}: its cells are quoted as in CSV, but quotation marks in a TSV file are text; "
            "end its name in .csv to read them as quoting"
        )


def _csv_rows(lines: Iterable[str], delimiter: str, path: Path) -> Iterator[Row]:
    ended = (line.replace("\r", " ").rstrip(" ") + "\n" for line in lines)
    reader = csv.reader(ended, delimiter=delimiter, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {number}: not CSV ({error}); check the quotation marks of this row") from None


def _find_delimiter(head: list[str], path: Path, languages: tuple[str, str], columns: str | None) -> str:
    """The one that shows a header, or else gives most rows one width. `csv.Sniffer` is misled by prose."""
    scores = {}
    for delimiter in DELIMITERS:
        rows: list[Row] = []
        with suppress(InputError):  # the rows before a wrong or cut quotation still count
            rows.extend(row for row in _csv_rows(head, delimiter, path) if _filled(row[1]))
        widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
        scores[delimiter] = (_find_header(rows, languages, columns) is not None, max(widths.values(), default=0))
    best = [delimiter for delimiter, score in scores.items() if score == max(scores.values())]
    if len(best) == len(DELIMITERS):
        return ","
    if len(best) > 1 and best[0] != "\t":
        raise InputError(
            f"{path}: a {DELIMITERS[best[0]]} or a {DELIMITERS[best[1]]} may part its columns; "
            f"add a header row, such as {best[0].join(languages)} or {best[1].join(languages)}"
        )
    return best[0]


def _find_header(head: list[Row], languages: tuple[str, str], columns: str | None) -> int | None:
    """The header's place in `head`. Only titles, which are rows of one cell, may stand above it."""
    row = _first_full_row(head)
    if row is None:
        return None
    place, cells = head.index(row), row[1]
    is_picked_by_name = columns is not None and not all(map(str.isdigit, parse_columns(columns)))
    if is_picked_by_name:
        return place if all(find_columns(cells, languages, columns)) else None
    below = head[place + 1 :]
    # Cells that the next row repeats are data, such as a column of language codes.
    next_row = below[0][1] if below and below[0][1] != cells else []
    names = [cell for cell, under in zip_longest(cells, next_row, fillvalue="") if cell != under]
    return place if is_header(names, languages) or _heads_numbers(cells, below) else None


def _heads_numbers(cells: list[str], below: list[Row]) -> bool:
    """Whether, in a table of more than two columns, a word such as `id` stands above a column of numbers."""
    if len(_filled(cells)) <= 2 or not below:
        return False
    columns = zip(cells, *(row for _, row in below), strict=False)
    return any(not top.strip().isdigit() and all(cell.strip().isdigit() for cell in rest) for top, *rest in columns)


def _first_full_row(head: list[Row]) -> Row | None:
    return next((row for row in head if len(_filled(row[1])) > 1), None)


def _filled(cells: list[str]) -> list[int]:
    return [place for place, cell in enumerate(cells) if cell.strip()]
