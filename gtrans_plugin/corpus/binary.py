"""Writes text as fairseq's memory-mapped files of token ids, a batch at a time."""

import math
from array import array
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

import numpy as np
from fairseq.data import indexed_dataset

from ..errors import InputError
from ..text.codec import Codec
from ..text.subwords import SPECIAL_IDS
from ..text.words import without_break_hints
from .destination import keeps_text
from .options import PrepareOptions
from .placeholder_examples import PlaceholderExamples
from .sources import Languages, Source

BATCH_LINES = 1000  # the lists of a larger batch outlive the garbage collector's quick passes, and cause slow ones
SHOWN_CHARACTERS = 50


class BinaryWriter:
    """Writes `STEM.bin` and `STEM.idx`, and counts each id."""

    def __init__(self, stem: Path, vocab_size: int) -> None:
        self.stem = stem
        self.dtype = indexed_dataset.best_fitting_int_dtype(vocab_size)
        self.sizes = array("i")
        self.counts = np.zeros(vocab_size, dtype=np.int64)

    def add(self, sentences: list[list[int]]) -> None:
        ids = np.fromiter(chain.from_iterable(sentences), dtype=self.dtype)
        with Path(f"{self.stem}.bin").open("ab") as file:
            file.write(ids.tobytes())
        self.sizes.extend(map(len, sentences))
        self.counts += np.bincount(ids, minlength=len(self.counts))

    def finish(self) -> None:
        with indexed_dataset.MMapIndexedDataset.Index.writer(f"{self.stem}.idx", self.dtype) as index:
            index.write(self.sizes)


@dataclass
class SplitReport:
    """What was written for a split. For text in one language, a pair is a line and its tokens are the source's."""

    pairs: int = 0
    source_tokens: int = 0
    target_tokens: int = 0
    unknown_tokens: int = 0
    missing_characters: set[str] = field(default_factory=set, compare=False)  # that a vocabulary cannot spell
    empty_pairs: int = 0
    long_pairs: int = 0
    lengths: Counter[tuple[int, ...]] = field(default_factory=Counter, repr=False, compare=False)
    placeholder_pairs: int = 0  # of the pairs, those that were added to teach placeholders
    overlap: int = 0  # training pairs that share a sentence with a held-out set
    keeps_overlap: bool = False
    seen_before: int = 0  # held-out pairs that the model of a kept vocabulary was trained on

    def unfolding(self, share: float = 0.99) -> tuple[float, int]:
        """Returns ByteNet's a and b: the ratio of the lengths, and the least b that fits `share` of the targets."""
        twentieths = max(20, math.ceil(20 * self.target_tokens / self.source_tokens))
        excess = [target - math.ceil(twentieths * source / 20) for source, target in self.lengths]
        order = np.argsort(excess)
        covered = np.cumsum(np.array(list(self.lengths.values()))[order])
        return twentieths / 20, max(0, excess[order[np.searchsorted(covered, share * self.pairs)]])


def split_stems(split: str, languages: Languages) -> list[str]:
    return [f"{split}.{'-'.join(languages)}.{one}" for one in languages] if languages[1:] else [split]


def source_names(sources: Sequence[Source]) -> str:
    return " and ".join(str(source.paths[0]) for source in sources)


def shown_characters(characters: list[str]) -> str:
    shown = " ".join(one if one.isprintable() else f"U+{ord(one):04X}" for one in characters[:SHOWN_CHARACTERS])
    return f"{shown} and {len(characters) - SHOWN_CHARACTERS:,} more" if characters[SHOWN_CHARACTERS:] else shown


class SplitWriter:
    """Writes one split of a data folder, in each of its languages."""

    def __init__(
        self, folder: Path, split: str, languages: Languages, codecs: Mapping[str, Codec], options: PrepareOptions
    ) -> None:
        stems = split_stems(split, languages)
        self.report = SplitReport()
        self._languages, self._options = languages, options
        self._keeps_all = split == "test"
        self._codecs = [codecs[language] for language in languages]
        self._writers = [
            BinaryWriter(folder / stem, len(codec.dictionary)) for stem, codec in zip(stems, self._codecs, strict=True)
        ]
        self._copies = [folder / f"{stem}.txt" for stem in stems if keeps_text(stem)]
        self._suspects: list[set[str]] = [set() for _ in languages]  # the characters of lines with unknown tokens

    def write(self, rows: Iterator[Sequence[str]]) -> None:
        unknown = SPECIAL_IDS["unk_id"]
        while batch := list(islice(rows, BATCH_LINES)):
            good = [(text, ids) for text, ids in zip(batch, self._encode(batch), strict=True) if self._admits(ids)]
            for side, writer in enumerate(self._writers):
                unknown_before = writer.counts[unknown]
                writer.add([ids[side] for _, ids in good])
                if writer.counts[unknown] > unknown_before:
                    self._suspects[side].update(*(text[side] for text, ids in good if unknown in ids[side]))
            for side, copy in enumerate(self._copies):
                with copy.open("ab") as file:
                    file.writelines(f"{text[side]}\n".encode() for text, _ in good)

    def write_with_examples(self, rows: Iterator[Sequence[str]]) -> None:
        """Adds pairs that teach placeholders, if both vocabularies have them."""
        if len(self._codecs) == 1 or not all(codec.has_placeholders for codec in self._codecs):
            return self.write(rows)
        examples = PlaceholderExamples()
        self.write(examples.watch(rows))
        own_pairs = self.report.lengths.total()
        self.write(iter(examples))
        self.report.placeholder_pairs = self.report.lengths.total() - own_pairs

    def count_symbols(self, languages: Collection[str]) -> None:
        """Adds what was written to the counts in the dictionaries of these languages."""
        for language, codec, writer in zip(self._languages, self._codecs, self._writers, strict=True):
            if language in languages:
                codec.dictionary.count = (codec.dictionary.count + writer.counts).tolist()

    def finish(self, sources: Sequence[Source]) -> None:
        report = self.report
        if not self._keeps_all and all(max(lengths) == 1 for lengths in report.lengths):
            limit = self._options.max_length
            raise InputError(f"every line of {source_names(sources)} is empty or over --max-length {limit}")
        for writer in self._writers:
            writer.finish()
        report.pairs = report.lengths.total()
        report.source_tokens = int(self._writers[0].counts.sum())
        report.target_tokens = sum(int(writer.counts.sum()) for writer in self._writers[1:])
        report.unknown_tokens = sum(int(writer.counts[SPECIAL_IDS["unk_id"]]) for writer in self._writers)
        for codec, suspects in zip(self._codecs, self._suspects, strict=True):
            # A vocabulary of whole words has no symbol for most of the letters that it knows.
            absent = sorted(suspects.difference(*codec.dictionary.symbols, " ")) if suspects else []
            spelled = zip(absent, codec.encode(absent) if absent else [], strict=True)
            report.missing_characters.update(one for one, ids in spelled if codec.dictionary.unk() in ids)

    def _admits(self, ids: Sequence[list[int]]) -> bool:
        lengths = tuple(map(len, ids))
        is_empty = min(lengths) == 1 and len(ids) > 1  # in one language, a blank line ends a document
        is_long = max(lengths) > self._options.max_length and not is_empty
        self.report.empty_pairs += is_empty
        self.report.long_pairs += is_long
        if is_admitted := self._keeps_all or not (is_empty or is_long):
            self.report.lengths[lengths] += 1
        return is_admitted

    def _encode(self, batch: list[Sequence[str]]) -> Iterator[tuple[list[int], ...]]:
        """A source loses its hints for line breaks, as in translation.

        It keeps its marks of direction: fairseq also reads a pair's files the other way round, and output needs them.
        """
        columns = [list(column) for column in zip(*batch, strict=True)]
        if len(columns) == 2 and self._codecs[0].tokenizer.normalization == "nfc":
            columns[0] = list(map(without_break_hints, columns[0]))
        sides = zip(self._codecs, columns, strict=True)
        return zip(*(codec.encode(column, self._options.workers) for codec, column in sides), strict=True)
