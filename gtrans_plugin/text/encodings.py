"""The text of a file whose format lets it name its own encoding, and the way back to such a file."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from .lines import input_name, open_input

MAX_BYTES = 64_000_000  # of a file that is read whole, also when it is unpacked
MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
MARKS = {codecs.BOM_UTF32_LE: "utf-32-le", codecs.BOM_UTF32_BE: "utf-32-be"} | MARKS  # one starts as UTF-16's does
LINE_END = re.compile(r"\r\n|\r|\n")
LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")  # `str.splitlines` also cuts at characters that are text here


class FileError(InputError):
    """What is wrong in a file, for a caller that knows the file's name."""

    def __init__(self, cause: str, line: int | None = None) -> None:
        super().__init__(cause)
        self.line = line

    def named(self, name: object) -> InputError:
        return InputError(f"{name}, line {self.line}: {self}" if self.line else f"{name}: {self}")


@dataclass(frozen=True)
class Decoded:
    text: str
    encoding: str = "utf-8"
    mark: bytes = b""

    @property
    def line_end(self) -> str:
        found = LINE_END.search(self.text)
        return found[0] if found else "\n"

    def encode(self, text: str, errors: str = "strict") -> bytes:
        """Another text, saved as this one was."""
        return self.mark + text.encode(self.encoding, errors)


def read_whole(path: Path | None) -> bytes:
    """A plain or .gz file, or standard input."""
    with open_input(path) as stream:
        data = stream.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{input_name(path)} is over the limit of {MAX_BYTES:,} bytes for a document")
    return data


def decode(data: bytes | str, declared: str | None = None) -> Decoded:
    """A byte-order mark counts before the `declared` encoding, and a file with neither is UTF-8."""
    if isinstance(data, str):
        return Decoded(data)
    mark = next(filter(data.startswith, MARKS), b"")
    encoding, data = MARKS.get(mark) or declared or "utf-8", data[len(mark) :]
    try:
        text = data.decode(encoding)
    except LookupError:
        raise FileError(f"it declares the unknown encoding {encoding!r}; save the file as UTF-8") from None
    except UnicodeError as error:
        line = 1 + len(LINE_END.findall(data[: getattr(error, "start", 0)].decode("latin-1")))
        raise FileError(f"not {encoding.upper()}; save the file as UTF-8", line) from None
    if "\0" in text:
        raise FileError("holds NUL, as UTF-16 does; save it as UTF-8", line_at(text, text.index("\0")))
    return Decoded(text, encoding, mark)


def line_at(text: str, place: int) -> int:
    return 1 + len(LINE_END.findall(text, 0, place))
