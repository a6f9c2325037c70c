"""The fields of the requests, as LibreTranslate names them."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import PureWindowsPath
from typing import Any, TypeVar

from ..errors import InputError
from ..options import WHOLE, Kind, Options, flag, one_of, text
from ..text.lines import require_text, require_texts
from .receiving import Upload

RequestT = TypeVar("RequestT", bound="Request")

MOST_ALTERNATIVES = 4
LONGEST_NAME = 200

# These two raise their own errors, which say what is wrong with a text and do not quote it.
TEXTS = Kind("a text or a list of texts", lambda q: list(require_texts(_as_list(q), "q")) is not None, {})
LANGUAGE = Kind("a language's code", lambda code: require_text(code, "a language") is not None, {})
FILE = Kind("one file of a multipart form", lambda file: isinstance(file, Upload), {})


@dataclass
class Request(Options):
    @classmethod
    def from_fields(cls: type[RequestT], given: Mapping[str, Any]) -> RequestT:
        """A form gives each value as text. Clients send other fields too, which LibreTranslate also passes over."""
        values = {item.name: given.get(item.name) for item in fields(cls)}
        required = [item.name for item in fields(cls) if item.metadata.get("is_required")]
        if missing := [name for name in required if values[name] is None]:
            raise InputError(f"missing {missing[0]} parameter")
        if isinstance(count := values.get("alternatives"), str) and count[:9].isdecimal():
            values["alternatives"] = int(count[:9])
        return cls.from_mapping(
            {name: value for name, value in values.items() if value or name in required}, "the request"
        )


@dataclass
class TextRequest(Request):
    q: Any = flag(None, TEXTS, "a text, or a list of texts", is_required=True)

    @property
    def texts(self) -> list[str]:
        return _as_list(self.q)


@dataclass
class DirectedRequest(Request):
    source: str = flag(None, LANGUAGE, "the language to translate from, or `auto`", is_required=True)
    target: str = flag(None, LANGUAGE, "the language to translate into", is_required=True)


@dataclass
class TranslationRequest(DirectedRequest, TextRequest):
    format: str = flag("text", one_of("text", "html"), "what each text is written in")
    alternatives: int = flag(0, WHOLE, f"how many other translations to give, up to {MOST_ALTERNATIVES}")


@dataclass
class FileRequest(DirectedRequest):
    file: Upload = flag(None, FILE, "the document, whose name tells its format", is_required=True)
    column: str | None = flag(None, text("NAME"), "the column to translate in a table")

    @property
    def name(self) -> str:
        """Without the folders that some clients send, or characters that could disguise it."""
        return "".join(filter(str.isprintable, PureWindowsPath(self.file.name).name))[-LONGEST_NAME:]


def _as_list(q: Any) -> list[Any]:
    return q if isinstance(q, list) else [q]
