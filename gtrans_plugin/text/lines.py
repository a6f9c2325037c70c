"""The one place where users' text is read."""

import gzip
import sys
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, repeat, zip_longest
from pathlib import Path
from typing import Any

from ..errors import InputError

MAX_LINE_BYTES = 1_000_000
MOST_STRAY_CRS = 4
BYTE_ORDER_MARK = "\ufeff"


def read_lines(path: Path | None) -> Iterator[str]:
    """The lines of a UTF-8 file, plain or .gz, or of standard input, with their white space tidied."""
    return map(tidy, read_exact_lines(path))


def read_written_lines(path: Path | None) -> Iterator[str]:
    """The same lines as they were written, with indents and trailing spaces, but no line end or byte-order mark."""
    return (line.removeprefix(BYTE_ORDER_MARK).rstrip("\r\n").replace("\r", " ") for line in read_exact_lines(path))


def read_exact_lines(path: Path | None) -> Iterator[str]:
    """The same lines as they are, with their endings: joined, they are the file."""
    name = input_name(path)
    with open_input(path) as stream:
        for number, line in enumerate(_split(stream), start=1):
            if len(line) > MAX_LINE_BYTES and len(line.removesuffix(b"\n").removesuffix(b"\r")) > MAX_LINE_BYTES:
                raise InputError(f"{name}, line {number}: longer than {MAX_LINE_BYTES:,} bytes")
            if line.count(b"\r") > MOST_STRAY_CRS or line.find(b"\n", 0, -1) >= 0:
                raise InputError(
                    f"{name}, line {number}: some lines seem to end in CR, and others in LF; "
                    "save it with one kind of ending"
                )
            yield _decode(line, name, number)


def read_text(path: Path) -> str:
    """A whole file, for a format that is not made of lines."""
    with open_input(path) as stream:
        return _decode(stream.read(), str(path), 1).removeprefix(BYTE_ORDER_MARK)


@contextmanager
def open_input(path: Path | None) -> Iterator[Any]:
    """The bytes of a plain or .gz file, or of standard input. A failure to read them names the file."""
    try:
        if path is None:
            yield sys.stdin.buffer
        else:
            with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as stream:
                yield stream
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {input_name(path)}: {getattr(error, 'strerror', None) or error}") from None


def input_name(path: Path | None) -> str:
    return "standard input" if path is None else str(path)


def tidy(text: str) -> str:
    """A byte-order mark is dropped, accents are composed, and each run of white space becomes one space."""
    return " ".join(unicodedata.normalize("NFC", text.removeprefix(BYTE_ORDER_MARK)).split())


def require_text(value: object, name: str) -> str:
    """For what a Python caller passes. A lone surrogate is what is left of bytes that were not UTF-8."""
    if not isinstance(value, str):
        raise InputError(f"{name} must be a str, not {type(value).__name__}")
    try:
        size = len(value.encode())
    except UnicodeEncodeError as error:
        raise InputError(f"{name} holds the lone surrogate U+{ord(value[error.start]):04X}, which is no text") from None
    if size > MAX_LINE_BYTES + 2:
        raise InputError(f"{name} is longer than {MAX_LINE_BYTES:,} bytes")
    return value


def require_texts(values: object, name: str) -> Iterator[str]:
    if isinstance(values, str | bytes | bytearray) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list of str, not {type(values).__name__}")
    return (require_text(value, f"item {number} of {name}") for number, value in enumerate(values, start=1))


def without_blank_end(lines: Sequence[str]) -> list[str]:
    return list(lines[: max((number for number, line in enumerate(lines, start=1) if line), default=0)])


def _split(stream: Any) -> Iterator[bytes]:
    """Lines end at LF, and a CR within one is white space. Only in a file with no LF do they end at CR."""
    lines = iter(partial(stream.readline, MAX_LINE_BYTES + 2), b"")
    rest = next(lines, b"")
    if rest.endswith(b"\n") or b"\r" not in rest:
        yield from chain(filter(None, [rest]), lines)
        return
    for block in chain([b""], lines):
        *whole, rest = (rest + block).split(b"\r")
        yield from (line + b"\r" for line in whole)
        if len(rest) > MAX_LINE_BYTES:
            break
    yield from filter(None, [rest])


def _decode(content: bytes, name: str, first_line: int) -> str:
    try:
        text = content.decode()
    except UnicodeDecodeError as error:
        line = first_line + content.count(b"\n", 0, error.start)
        raise InputError(f"{name}, line {line}: not UTF-8; save the file as UTF-8") from None
    if "\0" in text:
        line = first_line + text.count("\n", 0, text.index("\0"))
        raise InputError(f"{name}, line {line}: holds NUL, as UTF-16 does; save it as UTF-8")
    return text


def find_corpus_file(prefix: str, language: str) -> Path:
    """`PREFIX.LANGUAGE`, or else the same with `.gz`."""
    for name in (f"{prefix}.{language}", f"{prefix}.{language}.gz"):
        if Path(name).exists():
            return Path(name)
    raise InputError(f"there is no file {prefix}.{language} or {prefix}.{language}.gz")


def read_aligned(*paths: Path, keeps_blank_end: bool = False) -> Iterator[tuple[str, ...]]:
    """The tidied lines of files side by side."""
    return align(paths, [read_lines(path) for path in paths], keeps_blank_end)


def align(
    paths: Sequence[Path], files: Sequence[Iterator[str]], keeps_blank_end: bool = False
) -> Iterator[tuple[str, ...]]:
    """Sets the lines of files side by side, without the blank lines at their ends. Uneven files fail last.

    `keeps_blank_end` keeps the blank lines that all the files end with.
    """
    counts = [0] * len(paths)  # up to each file's last line of text
    blank_rows = shared_blank_rows = 0
    for number, lines in enumerate(zip_longest(*files), start=1):
        if not any(row := tuple(line or "" for line in lines)):
            blank_rows += 1
            shared_blank_rows += None not in lines
            continue
        counts = [number if line else count for line, count in zip(row, counts, strict=True)]
        yield from repeat(("",) * len(paths), blank_rows)
        yield row
        blank_rows = shared_blank_rows = 0
    for path, count in zip(paths, counts, strict=True):
        if count == 0:
            raise InputError(f"{path} is empty")
    for path, count in zip(paths, counts, strict=True):
        if count != counts[0]:
            raise InputError(
                f"{paths[0]} has {counts[0]:,} lines but {path} has {count:,}, not counting blank ones at the end"
            )
    if keeps_blank_end:
        yield from repeat(("",) * len(paths), shared_blank_rows)
