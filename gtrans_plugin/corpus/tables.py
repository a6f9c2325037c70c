"""Pairs from the rows of a table: its header is found, and two of its columns are chosen."""

import logging
import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, islice
from pathlib import Path

from ..errors import InputError
from ..text.lines import read_written_lines
from .columns import (
    Header,
    Numbered,
    Reading,
    UntidyReading,
    cannot_tell,
    choose_by_flag,
    choose_by_names,
    flag_places,
    judge_header,
    parse_columns,
)
from .contents import may_be_header, with_text_columns
from .labels import read_label
from .rows import HEAD_LINES, Row, filled, format_suffix, read_rows

logger = logging.getLogger(__name__)

NUMBER = re.compile(r"\s*(?:[-+]?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?\s*)?")  # an empty cell counts too
COMMENT = re.compile(r"\s*#(?!\w)")  # `#winter` may be a term


def read_table(path: Path, languages: tuple[str, str], columns: str | None) -> Reading:
    """Reads a corpus in a TSV or CSV file."""
    table = Table(path, languages, columns)
    reading = table.read(*read_rows(read_written_lines(path), path, table.has_header))
    return reading if columns else with_text_columns(reading, path, languages)


def read_glossary(path: Path, languages: tuple[str, str], columns: str | None) -> Reading:
    """Reads a table that may have comments: lines, or cells after the second, that start with `#`."""

    def is_comment(line: str) -> bool:
        return bool(COMMENT.match(line)) and not names_both(re.split("[\t,;|]", line))

    def names_both(cells: list[str]) -> bool:
        is_plain = all(read_label(cell).named or read_label(cell).side is not None for cell in cells[:2])
        return is_plain and judge_header(cells, languages) is Header.YES

    def without_comments(rows: Iterable[Row]) -> Iterator[Row]:
        for number, cells in rows:
            if len(filled(cells)) > 1 or not cells[0].lstrip().startswith("#"):
                end = next((place for place in range(2, len(cells)) if COMMENT.match(cells[place])), len(cells))
                yield number, cells[:end] + [""] * (len(cells) - end)

    table = Table(path, languages, columns)
    lines = ("" if is_comment(line) else line for line in read_written_lines(path))
    rows, delimiter = read_rows(lines, path, table.has_header)
    return table.read(without_comments(rows), delimiter)


class Table:
    """Finds the source and the target in the rows of a file."""

    def __init__(self, path: Path, languages: tuple[str, str], columns: str | None) -> None:
        self.path, self.languages, self.columns = path, languages, columns

    def has_header(self, head: list[Row]) -> bool:
        return self._judge(_from_first_full_row(head)) is Header.YES

    def read(self, rows: Iterator[Row], delimiter: str) -> Reading:
        """`delimiter` is named in messages."""
        head = list(islice(rows, HEAD_LINES))
        if not head:
            raise InputError(f"{self.path} is empty")
        body = _from_first_full_row(head)
        number, cells = (body or head)[0]
        where = f"{self.path}, line {number}"
        if len(cells) < 2:
            hint = "" if format_suffix(self.path) == ".csv" else "; the name of a CSV file must end in .csv"
            raise InputError(f"{where}: one column, with no {delimiter} before a second{hint}")

        header = self._judge(body)
        if self.columns is not None and header is Header.LIKELY:
            header = Header.NO  # that is how a user says that the row is a pair
        source, target = self._choose(body or head, header, where)
        names = None if header is Header.NO else (cells[source].strip(), cells[target].strip())
        width = max(source, target, *filled(cells)) + 1 if names or not self.columns else len(cells)
        pairs = self._pairs(chain(body[1:] if names else head, rows), source, target, width, delimiter)

        choice = f"{self.languages[0]} is column {source + 1} and {self.languages[1]} is column {target + 1}"
        if self.columns is not None:
            choice += ", by --columns"
        choice += f"; the header in line {number} calls them {names[0]!r} and {names[1]!r}" if names else "; no header"
        if header is Header.LIKELY:
            _warn_once(f"{self.path}: {choice}. If that line is a pair, give --columns SOURCE,TARGET as numbers")
        if names:  # joined files repeat their header
            return UntidyReading(choice, (pair for pair in pairs if (pair[1].strip(), pair[2].strip()) != names))
        first = [(row[source], row[target]) for _, row in body if len(row) > max(source, target)]
        return UntidyReading(choice, pairs, may_be_header(first))

    def _judge(self, body: list[Row]) -> Header:
        if not body:
            return Header.NO
        cells, below = body[0][1], body[1:]
        if self.columns is not None and not all(map(str.isdigit, parse_columns(self.columns))):
            return Header.YES if all(flag_places(cells, self.columns)) else Header.NO
        text = _text_places(body)
        # pandas numbers columns that have no names, and leaves the name of its index empty.
        is_numbered = [cells[place] for place in text] == [str(number) for number in range(len(text))]
        heads_numbers = any(
            not NUMBER.fullmatch(cells[place]) or (place == 0 and not cells[0]) for place in _number_places(body)
        )
        if is_numbered or heads_numbers:
            return Header.YES
        # Cells that the next row repeats are data, such as a column of language codes.
        following = below[0][1] if below and below[0][1] != cells else []
        own = [cells[place] for place in text if following[place : place + 1] != [cells[place]]]
        return judge_header(own, self.languages)

    def _choose(self, body: list[Row], header: Header, where: str) -> tuple[int, int]:
        cells, text = body[0][1], _text_places(body)
        if self.columns is not None:
            return choose_by_flag(cells, self.columns, where)
        if header is Header.NO:
            if len(text) > 2:
                raise cannot_tell(cells, self.languages, where)
            return (text[0], text[1]) if len(text) == 2 else (0, 1)
        source, target = choose_by_names({place: cells[place] for place in text}, self.languages, where, in_order=True)
        known = [label for label in map(read_label, cells) if any(map(label.fit, self.languages))]
        if header is Header.LIKELY and source > target and all(label.is_bare_code for label in known):
            raise InputError(
                f"{where}: {known[0].text!r} may be a word, or a header that puts {self.languages[1]} first; "
                "name both languages in a header row, or give --columns SOURCE,TARGET as numbers"
            )
        return source, target

    def _pairs(self, rows: Iterable[Row], source: int, target: int, width: int, delimiter: str) -> Iterator[Numbered]:
        needed = max(source, target) + 1
        for number, cells in rows:
            if len(cells) < needed or (len(cells) > width and filled(cells[width:])):
                found = "one column" if len(cells) == 1 else f"{len(cells)} columns"
                hint = f"; is there a {delimiter} within its text?" if len(cells) > width else ""
                raise InputError(f"{self.path}, line {number}: {found}, where the table has {width}{hint}")
            yield number, cells[source], cells[target]


def _from_first_full_row(head: list[Row]) -> list[Row]:
    """Only titles, which are rows of one cell, may stand above a header."""
    return next((head[place:] for place, (_, cells) in enumerate(head) if len(filled(cells)) > 1), [])


def _number_places(body: list[Row]) -> list[int]:
    """The columns that hold only numbers below the first row, such as an index, if two others remain."""
    (_, first), *below = body
    columns = [[cell for _, cells in below or body for cell in cells[place : place + 1]] for place in range(len(first))]
    places = [
        place
        for place, column in enumerate(columns)
        if any(map(str.strip, column)) and all(map(NUMBER.fullmatch, column))
    ]
    return places if len(set(filled(first)) - set(places)) >= 2 else []


def _text_places(body: list[Row]) -> list[int]:
    numbers = set(_number_places(body))
    return [place for place in filled(body[0][1]) if place not in numbers]


@cache
def _warn_once(message: str) -> None:
    """A corpus is read several times."""
    logger.warning("%s", message)
