"""Pairs from JSON: one record on each line, an array of records, or any of the forms that pandas writes."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, count
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..text.lines import read_text, read_written_lines
from .columns import Numbered, Reading, UntidyReading, choose_by_flag, choose_by_names
from .contents import with_text_columns
from .rows import format_suffix
from .tables import NUMBER, Table

NOT_TEXT = re.compile("[\0\ud800-\udfff]")  # JSON's escapes can spell these, and a text file cannot hold them
BETWEEN_ITEMS = re.compile(r"\s*,?\s*")
# A spreadsheet makes a number of the text `17`, and pandas writes an empty cell as NaN.
DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)

Records = Iterator[tuple[int, Any]]  # each with the number of its line


def read_json(path: Path, languages: tuple[str, str], columns: str | None) -> Reading:
    """A record is an object, which may hold its text under `translation`, or an array of cells."""
    reading = _read(path, languages, columns)
    return reading if columns else with_text_columns(reading, path, languages)


def _read(path: Path, languages: tuple[str, str], columns: str | None) -> Reading:
    records = _lines(path) if _has_a_record_on_each_line(path) else _document(path)
    if (first := next(records, None)) is None:
        raise InputError(f"{path} is empty")
    records = chain([first], records)
    if isinstance(first[1], list):
        rows = ((number, _cells(record, f"{path}, line {number}")) for number, record in records)
        return Table(path, languages, columns).read(rows, "comma")
    where = f"{path}, line {first[0]}"
    keys = _choose_keys(_fields(first[1], where), languages, columns, where)
    choice = f"{languages[0]} is the key {keys[0]!r} and {languages[1]} is the key {keys[1]!r}"
    return UntidyReading(choice, _pairs(records, keys, path, None if columns else languages))


def _pairs(records: Records, keys: list[str], path: Path, languages: tuple[str, str] | None) -> Iterator[Numbered]:
    """With `languages`, a record that lacks the keys may have others that name them."""
    for number, record in records:
        where = f"{path}, line {number}"
        fields, own = _fields(record, where), keys
        if keys[0] not in fields or keys[1] not in fields:
            # One known key must not decide here: the other might be a note in a record that lacks its translation.
            if languages is None or keys[0] in fields or keys[1] in fields:
                raise InputError(f"{where}: has no key {keys[keys[0] in fields]!r}, which the first record has")
            own = _choose_keys(fields, languages, None, where)
        yield number, _text(fields[own[0]], repr(own[0]), where), _text(fields[own[1]], repr(own[1]), where)


def _choose_keys(fields: dict[str, Any], languages: tuple[str, str], columns: str | None, where: str) -> list[str]:
    keys = list(fields)
    if columns is not None:
        return [keys[place] for place in choose_by_flag(keys, columns, where)]
    numbers = {key for key, value in fields.items() if value and isinstance(value, str) and NUMBER.fullmatch(value)}
    with suppress(InputError):  # without numbers first, since `id` is also a language's code
        names = {place: key for place, key in enumerate(keys) if key not in numbers}
        return [keys[place] for place in choose_by_names(names, languages, where, in_order=keys == ["0", "1"])]
    return [keys[place] for place in choose_by_names(dict(enumerate(keys)), languages, where)]


def _fields(record: Any, where: str) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise InputError(f"{where}: {json.dumps(record)[:60]} is not an object with a source and a target")
    return record["translation"] if isinstance(record.get("translation"), dict) else record


def _cells(record: Any, where: str) -> list[str]:
    if not isinstance(record, list):
        raise InputError(f"{where}: {json.dumps(record)[:60]} is not an array, as the first record is")
    return [_text(cell, "a cell", where) for cell in record]


def _text(value: Any, name: str, where: str) -> str:
    if value is not None and (not isinstance(value, str) or NOT_TEXT.search(value)):
        raise InputError(f"{where}: {name} holds {json.dumps(value)[:60]}, which is not text")
    return value or ""


def _has_a_record_on_each_line(path: Path) -> bool:
    """Names mislead: many files of JSON lines end in `.json`, and some arrays in `.jsonl`."""
    try:
        first = next((line for line in read_written_lines(path) if line.strip()), "null")
    except InputError:  # a whole document on one line may be over the limit for a line
        return format_suffix(path) != ".json"
    if format_suffix(path) != ".json" and not first.lstrip().startswith("["):
        return True
    try:
        return _held_records(DECODER.decode(first)) is None
    except (ValueError, RecursionError):
        return False


def _lines(path: Path) -> Records:
    for number, line in enumerate(read_written_lines(path), start=1):
        if line.strip():
            try:
                yield number, DECODER.decode(line)
            except (ValueError, RecursionError) as error:
                reason = getattr(error, "msg", error)
                raise InputError(f"{path}, line {number}: {reason}; each line must be one whole JSON record") from None


def _document(path: Path) -> Records:
    """Records that have no lines of their own, as in a file of one line, are numbered from 1."""
    text = read_text(path)
    try:
        if text.lstrip().startswith("["):
            yield from _array_items(text)
        else:
            value = DECODER.decode(text)
            yield from zip(count(1), [value] if (records := _held_records(value)) is None else records)
    except (ValueError, RecursionError) as error:
        line, reason = getattr(error, "lineno", 1), getattr(error, "msg", error)
        raise InputError(f"{path}, line {line}: not JSON: {reason}") from None


def _array_items(text: str) -> Records:
    number, line, counted, end = 0, 1, 0, text.index("[") + 1
    while not text.startswith("]", start := BETWEEN_ITEMS.match(text, end).end()):  # type: ignore[union-attr]
        record, end = DECODER.raw_decode(text, start)
        line, counted = line + text.count("\n", counted, start), start
        number = max(line, number + 1)
        yield number, record
    if text[start + 1 :].strip():
        raise json.JSONDecodeError("text follows the array", text, start)


def _held_records(value: Any) -> list[Any] | None:
    """The records that a whole document holds, or None if it is one record itself."""
    if isinstance(value, list):
        return value if not value or isinstance(value[0], dict | list) else None
    if not isinstance(value, dict) or not value:
        return None
    if isinstance(data := value.get("data"), list) and _held_records(data) is not None:
        return [value["columns"], *data] if "columns" in value else data
    parts = list(value.values())
    if all(isinstance(part, list) for part in parts):
        rows = zip(*parts, strict=True) if len(set(map(len, parts))) == 1 else ()
        return [dict(zip(value, row, strict=True)) for row in rows] or None
    if all(isinstance(part, dict) for part in parts):
        if all(key.isdigit() for part in parts for key in part):  # each column by pandas's index
            return [{name: column.get(key) for name, column in value.items()} for key in parts[0]]
        return None if "translation" in value else parts
    return None
