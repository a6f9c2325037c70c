"""The one place where users' text is read."""

import gzip
import itertools
import sys
import unicodedata
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import repeat, zip_longest
from pathlib import Path
from typing import IO

from ..errors import InputError

MAX_LINE_BYTES = 1_000_000
MOST_STRAY_CRS = 4
FULL_STOPS = tuple(mark.encode() for mark in ".!?。")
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
    try:
        with _open(path) as stream:
            for number, line in enumerate(_split(stream, name), start=1):
                if len(line) > MAX_LINE_BYTES and len(line.removesuffix(b"\n").removesuffix(b"\r")) > MAX_LINE_BYTES:
                    raise InputError(f"{name}, line {number}: longer than {MAX_LINE_BYTES:,} bytes")
                try:
                    text = line.decode()
                except UnicodeDecodeError:
                    raise InputError(f"{name}, line {number}: not UTF-8; save the file as UTF-8") from None
                if "\0" in text:
                    raise InputError(f"{name}, line {number}: holds NUL, as UTF-16 does; save it as UTF-8")
                yield text
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from None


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


def _open(path: Path | None) -> AbstractContextManager[IO[bytes]]:
    if path is None:
        return nullcontext(sys.stdin.buffer)
    return gzip.open(path) if path.suffix == ".gz" else path.open("rb")  # type: ignore[return-value]


def _split(stream: IO[bytes], name: str) -> Iterator[bytes]:
    """Lines end at LF, and a stray CR within one is white space. Only in a file with no LF do they end at CR."""
    line = stream.readline(MAX_LINE_BYTES + 2)
    if b"\r" in line and not line.endswith(b"\n"):
        yield from _split_at_cr(line, stream, name)
        return
    for number in itertools.count(1):
        if not line:
            return
        following = None
        if b"\r" in line[:-2]:
            if number == 1 and line.strip().count(b"\r") > 1:
                following = stream.readline(MAX_LINE_BYTES + 2)
            if following == b"" or _seems_several(line):
                raise _mixed_endings(name, number)
        yield line
        line = following or stream.readline(MAX_LINE_BYTES + 2)


def _split_at_cr(text: bytes, stream: IO[bytes], name: str) -> Iterator[bytes]:
    while text:
        if b"\n" in text.strip():
            raise _mixed_endings(name, 1)
        *whole, rest = text.split(b"\r")
        yield from (part + b"\r" for part in whole)
        more = stream.read(MAX_LINE_BYTES) if len(rest) <= MAX_LINE_BYTES else b""
        if not more and rest.strip(b"\n"):
            yield rest
        text = more and rest + more


def _seems_several(line: bytes) -> bool:
    """It has many CRs, or a few that each follow a full stop, or one more ends the file."""
    *inner, _ = line.strip().split(b"\r")
    inner = [part.rstrip() for part in inner if part.strip()]
    are_sentences = len(inner) > 1 and all(part.endswith(FULL_STOPS) for part in inner)
    return len(inner) > MOST_STRAY_CRS or are_sentences or (bool(inner) and line.endswith(b"\r"))


def _mixed_endings(name: str, number: int) -> InputError:
    return InputError(
        f"{name}, line {number}: some lines seem to end in CR, and others in LF; save it with one kind of ending"
    )


def find_corpus_file(prefix: str, language: str) -> Path:
    """`PREFIX.LANGUAGE`, or else the same with `.gz`."""
    for name in (f"{prefix}.{language}", f"{prefix}.{language}.gz"):
        if Path(name).exists():
            return Path(name)
    raise InputError(f"there is no file {prefix}.{language} or {prefix}.{language}.gz")


def read_aligned(*paths: Path) -> Iterator[tuple[str, ...]]:
    """The lines of files side by side, without the blank lines at their ends. Uneven files fail last."""
    counts = [0] * len(paths)  # up to each file's last line of text
    blank_rows = 0
    for number, row in enumerate(zip_longest(*map(read_lines, paths), fillvalue=""), start=1):
        if not any(row):
            blank_rows += 1
            continue
        counts = [number if line else count for line, count in zip(row, counts, strict=True)]
        yield from repeat(("",) * len(paths), blank_rows)
        yield row
        blank_rows = 0
    for path, count in zip(paths, counts, strict=True):
        if count == 0:
            raise InputError(f"{path} is empty")
    for path, count in zip(paths, counts, strict=True):
        if count != counts[0]:
            raise InputError(
                f"{paths[0]} has {counts[0]:,} lines but {path} has {count:,}, not counting blank ones at the end"
            )


def read_pairs(source: Path, target: Path) -> Iterator[tuple[str, ...]]:
    return read_aligned(source, target)
