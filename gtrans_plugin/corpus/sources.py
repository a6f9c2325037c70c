"""The corpora that `--trainpref` and its kin name, each to be read several times."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import InputError
from ..text.lines import read_aligned
from .columns import Reading
from .formats import corpus_files, describe_reading, has_columns, open_corpus, refuse_idle_columns

Languages = tuple[str, ...]  # a source and a target, or one language alone
Prefixes = Mapping[str, str | Sequence[str]]  # by split, one corpus or several


@dataclass(frozen=True)
class Source:
    """One corpus: a file for each language, or one file that holds both."""

    paths: tuple[Path, ...]
    languages: Languages
    columns: str | None = None
    is_reversed: bool = False  # its name has the target first, and so may its columns

    @property
    def is_one_file(self) -> bool:
        return len(self.paths) < len(self.languages)

    def rows(self) -> Iterator[tuple[str, ...]]:
        return read_aligned(*self.paths) if len(self.languages) == 1 else (pair[1:] for pair in self._open())

    def describe(self) -> str | None:
        """Shows how it is read, and its first pair. Text in one language has nothing to show."""
        if len(self.languages) == 1:
            return None
        return describe_reading(str(self.paths[0]), self._open(), (self.languages[0], self.languages[1]))

    def _open(self) -> Reading:
        source, target = self.languages
        if not (self.is_reversed and self.is_one_file):
            return open_corpus(self.paths, (source, target), self.columns)
        reading = open_corpus(self.paths, (target, source), self.columns)
        return replace(reading, pairs=((line, second, first) for line, first, second in reading.pairs))


Splits = dict[str, list[Source]]


def find_sources(corpora: Sequence[Languages], prefixes: Prefixes, columns: str | None) -> dict[Languages, Splits]:
    """Each language pair's corpora by split. Each is read as far as its first whole pair."""
    names = {split: [given] if isinstance(given, str) else given for split, given in prefixes.items()}
    found: dict[Languages, Splits] = {}
    for languages in map(tuple, corpora):
        if len(set(languages)) < len(languages):
            raise InputError(f"--source-lang and --target-lang are both {languages[0]}")
        if languages[::-1] not in found:  # fairseq reads a pair's files in both directions
            found[languages] = {split: [_find(name, languages, columns) for name in names[split]] for split in names}
    sources = [source for splits in found.values() for group in splits.values() for source in group]
    refuse_idle_columns(columns, [source.paths for source in sources if source.is_one_file])
    _refuse_shared_tables(sources)
    for source in sources:
        if not any(map(all, source.rows())):
            raise InputError(f"{' and '.join(map(str, source.paths))}: no line has text on both sides")
    return found


def _find(name: str, languages: Languages, columns: str | None) -> Source:
    """`{pair}` in the name stands for `SOURCE-TARGET`, in either order."""
    try:
        paths, is_reversed = corpus_files(name.replace("{pair}", "-".join(languages)), languages), False
    except InputError:
        paths, is_reversed = corpus_files(name.replace("{pair}", "-".join(languages[::-1])), languages), True
    for path in paths:
        if path.is_fifo() or path.is_char_device():
            raise InputError(f"{path} is a pipe or a device, but a corpus is read several times; save it to a file")
    return Source(paths, languages, columns, is_reversed)


def _refuse_shared_tables(sources: Sequence[Source]) -> None:
    """The same two columns would be taken for every pair."""
    pairs: dict[Path, Languages] = {}
    for source in (one for one in sources if one.is_one_file and has_columns(one.paths)):
        path = source.paths[0]
        if pairs.setdefault(path, source.languages) != source.languages:
            raise InputError(f"{path} cannot serve several --lang-pairs; give each a file, with {{pair}} in the name")
