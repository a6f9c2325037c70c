"""Documents, read as segments to translate and written back with their translations.

>>> document = read_document(data, "html", ("de", "en"))
>>> translated = document.write(translator.translate(document.segments))
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import PurePath
from typing import NamedTuple

from ..errors import InputError, nearest
from ..text.encodings import MAX_BYTES, FileError
from .job import Approval, Entry, Job, Message


class Format(NamedTuple):
    module: str  # here, with the function `rewrite(data, job)`
    extensions: tuple[str, ...]
    media_type: str


FORMATS = {
    "text": Format("plain", (".txt",), "text/plain"),
    "html": Format("html", (".html", ".htm", ".xhtml"), "text/html"),
    "markdown": Format("markdown", (".md", ".markdown"), "text/markdown"),
    "po": Format("po", (".po", ".pot"), "text/x-gettext-translation"),
    "xliff": Format("xliff", (".xlf", ".xliff", ".sdlxliff", ".mqxliff"), "application/xliff+xml"),
    "srt": Format("srt", (".srt",), "application/x-subrip"),
    "vtt": Format("vtt", (".vtt",), "text/vtt"),
    "json": Format("json", (".json", ".arb"), "application/json"),
    "csv": Format("csv", (".csv",), "text/csv"),
    "tsv": Format("tsv", (".tsv",), "text/tab-separated-values"),
    "docx": Format("docx", (".docx",), "application/vnd.openxmlformats-officedocument.wordprocessingml.document"),
}
EXTENSIONS = {extension: name for name, format in FORMATS.items() for extension in format.extensions}
# Files with a structure that no format here reads. As plain lines, they would be destroyed.
_OTHER_EXTENSION = re.compile(
    r"\.(adoc|ass|doc|epub|ftl|ini|ipynb|json[5cl]|mdx|mo|ndjson|od[pst]|pdf|plist|pptx|properties|resx|rst|rtf|sbv"
    r"|sgm|ssa|strings|svg|tex|tmx|toml|ttml|xcstrings|xlsx?|xml|ya?ml)"
)


def choose_format(path: PurePath | None, given: str | None) -> str:
    """The `given` format, or else the extension's. Standard input and all other files are text."""
    if given is None and path is not None and _OTHER_EXTENSION.fullmatch(extension_of(path)):
        raise InputError(
            f"{path}: {extension_of(path)} files are not read. Convert it to one of {', '.join(FORMATS)}, "
            "or give --format text if it holds only plain lines"
        )
    return given or (path and format_of(path)) or "text"


def require_same_format(format: str, output: PurePath) -> None:
    """For a document, since its translation is never converted."""
    if format != "text" and format_of(output) not in (None, "text", format):
        raise InputError(f"{output} is named as {format_of(output)}, but a document in {format} stays in that format")


def declared_target(data: bytes | str, format: str) -> str | None:
    """The language that a document says it is to be translated into, if its format has a place for that."""
    read = getattr(import_module(f"{__name__}.{FORMATS[format].module}"), "declared_target", None)
    try:
        return (read and read(data)) or None
    except FileError:  # reading the document reports it, with the file's name
        return None


def format_of(name: str | PurePath) -> str | None:
    """The format that a file's extension stands for, if it is one of ours."""
    return EXTENSIONS.get(extension_of(name))


def extension_of(name: str | PurePath) -> str:
    return PurePath(str(name).lower().removesuffix(".gz")).suffix


class Written(NamedTuple):
    data: bytes
    entries: list[Entry]  # one for each segment


@dataclass
class Document:
    """Make one with `read_document`. `segments` are the texts to translate, in which markup is `<g1>` and the like."""

    data: bytes | str
    format: str
    languages: tuple[str, str]
    name: str
    column: str | None
    max_bytes: int
    names_flags: bool = True
    approvals: Mapping[Message, Approval] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _, job = self._rewritten(None)
        self.segments = [entry.text if entry.approved is None else "" for entry in job.entries]
        self.messages = job.messages

    def with_approvals(self, approvals: Mapping[Message, Approval]) -> "Document":
        """These `messages` are written as approved, and each has one empty segment."""
        return replace(self, approvals=approvals) if approvals else self

    def write(self, results: Sequence[str]) -> bytes:
        """The document with a translation in the place of each segment. No result can break its syntax."""
        return self.write_with_doubts(results).data

    def write_with_doubts(self, results: Sequence[str]) -> Written:
        """Also gives each segment's `place`, and the `reasons` for review that came up while it was put back."""
        if len(results) != len(self.segments):
            raise ValueError(f"{len(results)} results for {len(self.segments)} segments")
        data, job = self._rewritten(results)
        return Written(data, job.entries)

    def _rewritten(self, results: Sequence[str] | None) -> tuple[bytes, Job]:
        job = Job(self.languages, self.column, self.max_bytes, results, self.approvals, self.names_flags)
        try:
            data = import_module(f"{__name__}.{FORMATS[self.format].module}").rewrite(self.data, job)
        except FileError as error:
            raise error.named(self.name) from None
        return data, job


def read_document(
    data: bytes | str,
    format: str,
    languages: tuple[str, str],
    name: str = "the document",
    column: str | None = None,
    max_bytes: int = MAX_BYTES,
    names_flags: bool = True,
) -> Document:
    """Raises `InputError` with the `name`, the line and the cause if the file is broken, or expands past `max_bytes`.

    A `str` is text that is already decoded, and is written as UTF-8. `column` is the one to translate in a table.
    Without `names_flags`, no error speaks of the command line.
    """
    if format not in FORMATS:
        raise InputError(f"--format must be one of {', '.join(FORMATS)}, not {format!r}{nearest(format, FORMATS)}")
    if column is not None and format not in ("csv", "tsv"):
        raise InputError(f"{'--column' if names_flags else 'column'} has no use without a CSV or TSV file")
    if len(data) > max_bytes:
        raise InputError(f"{name} is over the limit of {max_bytes:,} bytes for a document")
    return Document(data, format, languages, name, column, max_bytes, names_flags)
