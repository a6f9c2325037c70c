"""A corpus in any format as pairs of sentences."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from ..text.lines import find_corpus_file, read_aligned
from .jsonl import read_json_lines
from .tables import format_suffix, read_table
from .tmx import read_tmx

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
UNREAD_SUFFIXES = (".xlsx", ".xls", ".ods", ".parquet", ".xlf", ".xliff", ".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst")


class Pair(NamedTuple):
    """A tidied pair of sentences, and the line on which it starts. Of two files, `path` is the source's."""

    source: str
    target: str
    path: Path
    line: int

    @property
    def place(self) -> str:
        return f"{self.path}, line {self.line}"


def read_pairs(corpus: str, languages: tuple[str, str], columns: str | None = None) -> Iterator[Pair]:
    """Reads a prefix of two files, or a TSV, CSV, JSON or TMX file. A side may be empty."""
    path = corpus_files(corpus, languages)[0]
    return (
        Pair(source, target, path, line) for line, source, target in read_numbered_pairs(corpus, languages, columns)
    )


def describe_corpus(corpus: str, languages: tuple[str, str], columns: str | None = None) -> str:
    """Shows a corpus's first pair with its direction, for a user to check before the slow work starts."""
    pairs = read_pairs(corpus, languages, columns)
    first = next((pair for pair in pairs if pair.source and pair.target), None)
    if first is None:
        raise InputError(f"{corpus}: no line has text on both sides")
    return (
        f"{first.place} is the first pair\n  from {languages[0]}: {first.source}\n  into {languages[1]}: {first.target}"
    )


def read_corpus(corpus: str, languages: tuple[str, str], columns: str | None = None) -> Iterator[tuple[str, str]]:
    """The tidied pairs of a prefix of two files, or of a TSV, CSV, JSON lines or TMX file. A side may be empty."""
    return ((source, target) for _, source, target in read_numbered_pairs(corpus, languages, columns))


def read_numbered_pairs(
    corpus: str, languages: tuple[str, str], columns: str | None = None
) -> Iterator[tuple[int, str, str]]:
    """The same pairs, each after the number of its line."""
    if languages[0] == languages[1]:
        raise InputError(f"--source-lang and --target-lang are both {languages[0]}")
    path, *others = corpus_files(corpus, languages)
    if others:
        pairs: Iterator[tuple[int, str, str]] = (
            (number, source, target) for number, (source, target) in enumerate(read_aligned(path, *others), start=1)
        )
    elif format_suffix(path) == ".tmx":
        pairs = read_tmx(path, languages)
    elif format_suffix(path) in JSON_SUFFIXES:
        pairs = read_json_lines(path, languages, columns)
    else:
        pairs = read_table(path, languages, columns)
    if (first := next(pairs, None)) is None:
        raise InputError(f"{path} holds no pair")
    yield first
    yield from pairs


def corpus_files(corpus: str, languages: tuple[str, ...]) -> tuple[Path, ...]:
    """A prefix's file for each language, or else the one file that holds both."""
    path = Path(corpus)
    is_file = False
    with suppress(OSError):  # a name too long, or a closed folder
        is_file = path.exists() and not path.is_dir()
    try:
        return tuple(find_corpus_file(corpus, language) for language in languages)
    except OSError as error:
        raise InputError(f"cannot read {corpus}: {error.strerror}") from None
    except InputError as error:
        if not is_file:
            raise InputError(f"{error}" + f", and no file {corpus}" * (len(languages) > 1)) from None
    suffix = Path(path.name.removesuffix(".gz")).suffix
    if suffix[1:] in languages:
        prefix = corpus.removesuffix(".gz").removesuffix(suffix)
        raise InputError(f"{corpus} is one language's file; give the prefix, {prefix}")
    if len(languages) == 1:
        raise InputError(f"{corpus} is a file, but text in one language is given as the prefix of P.{languages[0]}")
    if suffix.lower() in UNREAD_SUFFIXES:
        raise InputError(f"{corpus}: {suffix} is not read; save it as TSV, CSV, JSON lines or TMX, plain or .gz")
    return (path,)


def has_columns(paths: tuple[Path, ...]) -> bool:
    """Whether a language pair's `corpus_files` are one table or JSON lines file."""
    return len(paths) == 1 and format_suffix(paths[0]) != ".tmx"


def refuse_idle_columns(columns: str | None, files: Iterable[tuple[Path, ...]]) -> None:
    """`files` are the `corpus_files` of all the corpora that `columns` was given for."""
    if columns is not None and not any(map(has_columns, files)):
        raise InputError("--columns has no use without a TSV, CSV or JSON lines file")
