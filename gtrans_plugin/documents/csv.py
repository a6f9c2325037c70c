"""One column of a table. Only its cells are written anew, and none of them becomes a formula."""

import csv
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ..corpus.labels import read_label
from ..corpus.languages import Fit
from ..corpus.quoting import QUOTED_IN_TABLE, split_at_quoting
from ..corpus.rows import DELIMITERS, HEAD_LINES, Row, filled, read_rows
from ..errors import InputError
from ..text.encodings import LINE, LINE_END, FileError, decode
from ..text.lines import tidy
from ..text.spreadsheet import as_text
from .job import Job

SHOWN_NAMES = 12


class Record(NamedTuple):
    line: int
    cells: list[str]
    raw: str


def rewrite(data: bytes | str, job: Job, delimiter: str | None = None) -> bytes:
    file = decode(data)
    lines = LINE.findall(file.text)
    bare = [line.rstrip("\r\n") for line in lines]
    delimiter = delimiter or _delimiter(bare, job)
    quotes = delimiter != "\t" or _has_quoting(bare)
    records = list(_records(lines, delimiter, quotes))
    rows = [(record.line, record.cells) for record in records if filled(record.cells)]
    if not rows:
        return file.encode(file.text)
    if (found := _find_column(rows[:HEAD_LINES], job)) is None:
        line, cells = max(rows[:HEAD_LINES], key=lambda row: len(filled(row[1])))
        names = ", ".join(repr(tidy(cell)[:40]) for cell in cells[:SHOWN_NAMES])
        problem = f"no single column is {job.column!r}" if job.column else "the column to translate is not known"
        with_flags = f"give --column with one of {names}, or --format text for plain lines"
        raise FileError(f"{problem}; {with_flags if job.names_flags else f'name one of {names} as the column'}", line)

    header, column = found
    width = max(len(cells) for line, cells in rows if line == header) if header else None
    result = []
    for record in records:
        if width and record.line > header and filled(record.cells[width:]):
            cause = f"{len(record.cells)} columns, where the table has {width}"
            raise FileError(f"{cause}; is there a {DELIMITERS[delimiter]} within its text?", record.line)
        is_text = record.line > header and column < len(record.cells) and not record.cells[column].startswith("=")
        result.append(_translated(record, column, quotes, job) if is_text else record.raw)
    return file.encode("".join(result))


def _delimiter(lines: Sequence[str], job: Job) -> str:
    def has_header(head: list[Row]) -> bool:
        return bool((_find_column(head, job) or (0, 0))[0])

    try:
        _, name = read_rows(iter(lines[:HEAD_LINES]), Path("table.csv"), has_header)
    except InputError as error:
        raise FileError(str(error).removeprefix("table.csv: ")) from None
    return next(sign for sign, own in DELIMITERS.items() if own == name)


def _has_quoting(lines: Sequence[str]) -> bool:
    """Whether a TSV file's quotation marks are a spreadsheet's."""
    for is_quoted, part in split_at_quoting(iter(lines), QUOTED_IN_TABLE):
        if is_quoted:
            return True
        list(part)
    return False


def _records(lines: Sequence[str], delimiter: str, quotes: bool) -> Iterator[Record]:
    quoting = csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE
    reader = csv.reader(lines, delimiter=delimiter, quoting=quoting, skipinitialspace=True, strict=True)  # type: ignore[arg-type]
    done = 0
    try:
        for cells in reader:
            yield Record(done + 1, cells, "".join(lines[done : reader.line_num]))
            done = reader.line_num
    except csv.Error as error:
        raise FileError(f"not CSV ({error}); check the quotation marks of this row", done + 1) from None


def _find_column(rows: Sequence[Row], job: Job) -> tuple[int, int] | None:
    """The header's line, which is 0 if the column has only a number, and the column's place."""
    widest = max((len(filled(cells)) for _, cells in rows), default=0)
    full = (row for row in rows if len(filled(row[1])) > 1 or widest == 1)  # titles may stand above the header
    for line, cells in islice(full, 1):
        if job.column is None:
            places = [place for place, cell in enumerate(cells) if read_label(cell).fit(job.source) > Fit.MENTIONED]
        else:
            places = [place for place, cell in enumerate(cells) if tidy(cell).casefold() == tidy(job.column).casefold()]
        if re.fullmatch("[0-9]{1,9}", job.column or "") and 0 < int(job.column or 0) <= len(cells):
            return 0, int(job.column or 0) - 1
        if len(places) == 1:
            return line, places[0]
    return None


def _translated(record: Record, column: int, quotes: bool, job: Job) -> str:
    cell = record.cells[column]
    source = LINE_END.sub("\n", cell)
    if (text := job.translate_text(source, record.line)) == source:
        return record.raw
    start = end = -1
    for old in record.cells[: column + 1]:
        start = end + 1
        while record.raw.startswith(" ", start):
            start += 1
        is_quoted = quotes and record.raw.startswith('"', start)
        end = start + len(old) + (old.count('"') + 2 if is_quoted else 0)

    if not quotes:  # a spreadsheet would still take a quotation mark at the start for the start of a quoted cell
        text = re.sub("[\t\r\n]", " ", text)
        is_unsafe = text.startswith('"') and (as_text(text[1:]) != text[1:] or text.count('"') % 2)
        return record.raw[:start] + ("'" + text if is_unsafe else as_text(text)) + record.raw[end:]
    text = as_text(text).replace("\n", "\r\n" if "\r\n" in cell else "\n")
    if is_quoted or re.search('["\t\r\n,;|]', text):
        text = '"{}"'.format(text.replace('"', '""'))
    return record.raw[:start] + text + record.raw[end:]
