"""The one place where users' text is read."""

import gzip
import sys
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import repeat, zip_longest
from pathlib import Path
from typing import IO

from ..errors import InputError

MAX_LINE_BYTES = 1_000_000


def read_lines(path: Path | None) -> Iterator[str]:
    """The lines of a UTF-8 file, plain or .gz, or of standard input, with their white space tidied."""
    name = "standard input" if path is None else path
    try:
        with _open(path) as stream:
            for number, line in enumerate(_split(stream), start=1):
                if len(line) > MAX_LINE_BYTES:
                    raise InputError(f"{name}, line {number}: longer than {MAX_LINE_BYTES:,} bytes")
                try:
                    text = line.decode("utf-8-sig")
                except UnicodeDecodeError:
                    raise InputError(f"{name}, line {number}: not UTF-8; save the file as UTF-8") from None
                if "\0" in text:
                    raise InputError(f"{name}, line {number}: holds NUL, as UTF-16 does; save it as UTF-8")
                yield tidy(text)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from None


def tidy(text: str) -> str:
    """Accents are composed, and each run of white space, of any kind, becomes one space."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _open(path: Path | None) -> AbstractContextManager[IO[bytes]]:
    if path is None:
        return nullcontext(sys.stdin.buffer)
    return gzip.open(path) if path.suffix == ".gz" else path.open("rb")  # type: ignore[return-value]


def _split(stream: IO[bytes]) -> Iterator[bytes]:
    """Lines end at LF, and a CR within one is white space. Only in a file with no LF do they end at CR."""
    line = stream.readline(MAX_LINE_BYTES + 2)
    if b"\r" in line and not line.endswith(b"\n"):
        while line:
            *whole, rest = line.split(b"\r")
            yield from whole
            more = stream.read(MAX_LINE_BYTES) if len(rest) <= MAX_LINE_BYTES else b""
            if not more and rest.strip(b"\n"):
                yield rest
            line = more and rest + more
    while line:
        yield line.rstrip(b"\n").removesuffix(b"\r")
        line = stream.readline(MAX_LINE_BYTES + 2)


def find_corpus_file(prefix: str, language: str) -> Path:
    """`PREFIX.LANGUAGE`, or else the same with `.gz`."""
    for name in (f"{prefix}.{language}", f"{prefix}.{language}.gz"):
        if Path(name).exists():
            return Path(name)
    raise InputError(f"there is no file {prefix}.{language} or {prefix}.{language}.gz")


def read_pairs(source: Path, target: Path) -> Iterator[tuple[str, str]]:
    """The lines of two files side by side, without the blank lines at their ends. Uneven files fail last."""
    counts = [0, 0]  # up to each file's last line of text
    blank_pairs = 0
    for number, (first, second) in enumerate(zip_longest(read_lines(source), read_lines(target), fillvalue=""), 1):
        if not (first or second):
            blank_pairs += 1
            continue
        counts = [number if first else counts[0], number if second else counts[1]]
        yield from repeat(("", ""), blank_pairs)
        yield first, second
        blank_pairs = 0
    for path, count in zip((source, target), counts, strict=True):
        if count == 0:
            raise InputError(f"{path} is empty")
    if counts[0] != counts[1]:
        raise InputError(
            f"{source} has {counts[0]:,} lines but {target} has {counts[1]:,}, not counting blank ones at the end"
        )
