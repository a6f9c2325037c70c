"""A corpus in any format as pairs of sentences."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ..errors import InputError
from ..text.lines import find_corpus_file
from .columns import Numbered, Reading, UntidyReading
from .gettext import read_gettext, read_gettext_messages
from .plain import read_plain
from .records import read_json
from .rows import format_suffix
from .tables import read_table
from .tmx import read_tmx
from .xliff import read_xliff, read_xliff_messages

SHOWN_LENGTH = 200
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
CATALOGUES = {".po": read_gettext, ".mo": read_gettext, ".xlf": read_xliff, ".xliff": read_xliff}
UNREAD_SUFFIXES = (".xlsx", ".xls", ".ods", ".parquet", ".zip", ".tar", ".tgz", ".bz2", ".xz", ".zst")


def read_pairs(corpus: str, languages: tuple[str, str], columns: str | None = None) -> Iterator[Numbered]:
    """Reads a prefix of two files, or a TSV, CSV, JSON, TMX, PO, MO or XLIFF file. A side may be empty."""
    paths = corpus_files(corpus, languages)
    pairs = iter(open_corpus(paths, languages, columns))
    if (first := next(pairs, None)) is None:
        raise InputError(f"{paths[0]} holds no pair")
    yield first
    yield from pairs


def read_corpus(corpus: str, languages: tuple[str, str], columns: str | None = None) -> Iterator[tuple[str, str]]:
    """The same pairs, without their lines' numbers."""
    return (pair[1:] for pair in read_pairs(corpus, languages, columns))


def read_as_written(
    paths: tuple[Path, ...], languages: tuple[str, str], columns: str | None
) -> Iterator[tuple[str, str, str]]:
    """Each source with its translation and its context, if it has one. A catalogue's messages keep their lines."""
    read = CATALOGUES.get(format_suffix(paths[0])) if len(paths) == 1 else None
    if read:
        return (read_gettext_messages if read is read_gettext else read_xliff_messages)(paths[0], languages)
    return ((source, target, "") for _, source, target in open_corpus(paths, languages, columns))


def describe_corpus(corpus: str, languages: tuple[str, str], columns: str | None = None) -> str:
    """Shows how a corpus is read and its first pair, for a user to check before the slow work starts."""
    return describe_reading(corpus, open_corpus(corpus_files(corpus, languages), languages, columns), languages)


def describe_reading(name: str, reading: Reading, languages: tuple[str, str]) -> str:
    whole = (pair for pair in reading if all(pair))
    if (first := next(whole, None)) is None:
        raise InputError(f"{name}: no line has text on both sides")

    def shown(pair: Numbered) -> str:
        return f"line {pair[0]}:\n  from {languages[0]}: {_shown(pair[1])}\n  into {languages[1]}: {_shown(pair[2])}"

    description = f"{name}: {reading.choice}. The first pair is in {shown(first)}"
    if reading.may_start_with_header and (second := next(whole, None)):
        description += (
            "\nIt is unlike the others, but is read as a pair. If it is a header, name the languages in it, or give "
            f"its names with --columns SOURCE,TARGET. The next pair is in {shown(second)}"
        )
    return description


def open_corpus(paths: tuple[Path, ...], languages: tuple[str, str], columns: str | None) -> Reading:
    """Reads a corpus's `corpus_files` in the format that their names say."""
    if languages[0] == languages[1]:
        raise InputError(f"--source-lang and --target-lang are both {languages[0]}")
    if len(paths) > 1:
        return read_plain(paths, languages)
    if format_suffix(paths[0]) == ".tmx":
        return read_tmx(paths[0], languages)
    if read := CATALOGUES.get(format_suffix(paths[0])):
        written = read(paths[0], languages)
        return UntidyReading(written.choice, written.pairs)
    return (read_json if format_suffix(paths[0]) in JSON_SUFFIXES else read_table)(paths[0], languages, columns)


def _shown(text: str) -> str:
    """Control characters are left out, since a terminal would obey them."""
    text = re.sub("[\0-\x1f\x7f-\x9f]", "", text)
    return text if len(text) <= SHOWN_LENGTH else f"{text[:SHOWN_LENGTH]}..."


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
            raise InputError(f"{error}, and no file {corpus}" if len(languages) > 1 else str(error)) from None
    suffix = Path(path.name.removesuffix(".gz")).suffix
    if suffix[1:] in languages:
        prefix = corpus.removesuffix(".gz").removesuffix(suffix)
        raise InputError(f"{corpus} is one language's file; give the prefix, {prefix}")
    if len(languages) == 1:
        raise InputError(f"{corpus} is a file, but text in one language is given as the prefix of P.{languages[0]}")
    if suffix.lower() in UNREAD_SUFFIXES:
        raise InputError(f"{corpus}: {suffix} is not read; save it as TSV, CSV, JSON, TMX, PO or XLIFF, plain or .gz")
    return (path,)


def has_columns(paths: tuple[Path, ...]) -> bool:
    """Whether a language pair's `corpus_files` are one table or JSON lines file."""
    return len(paths) == 1 and format_suffix(paths[0]) not in (".tmx", *CATALOGUES)


def refuse_idle_columns(columns: str | None, files: Iterable[tuple[Path, ...]]) -> None:
    """`files` are the `corpus_files` of all the corpora that `columns` was given for."""
    if columns is not None and not any(map(has_columns, files)):
        raise InputError("--columns has no use without a TSV, CSV or JSON lines file")
