"""Raw text to a vocabulary and a fairseq data folder."""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import IO

import numpy as np
import sentencepiece
from fairseq.data import Dictionary

from ..errors import InputError
from ..files import staging_folder
from ..models.vocabulary import load_codec
from ..text.codec import Codec
from ..text.subwords import SPECIAL_IDS, Normalization, learn_subwords
from ..text.tokenizers import SentencePiece, dictionary_name, load_tokenizer, save_tokenizers
from ..text.words import without_break_hints
from .binary import BinaryWriter
from .destination import check_destination, keep_earlier_vocabulary, keeps_text, own_files
from .lessons import Lessons
from .sources import Languages, Prefixes, Source, Splits, find_sources

logger = logging.getLogger(__name__)

BATCH_LINES = 10_000


@dataclass
class SplitReport:
    """For text in one language, a pair is a line and its tokens are the source's."""

    pairs: int = 0
    source_tokens: int = 0
    target_tokens: int = 0
    unknown_tokens: int = 0
    empty_pairs: int = 0
    long_pairs: int = 0
    lengths: Counter[tuple[int, ...]] = field(default_factory=Counter, repr=False, compare=False)
    lessons: int = 0  # of the pairs, those that were added to teach placeholders

    def unfolding(self, share: float = 0.99) -> tuple[float, int]:
        """ByteNet's a and b: the ratio of the lengths, and the least b for which `share` of the targets fit."""
        twentieths = max(20, math.ceil(20 * self.target_tokens / self.source_tokens))
        excess = [target - math.ceil(twentieths * source / 20) for source, target in self.lengths]
        order = np.argsort(excess)
        covered = np.cumsum(np.array(list(self.lengths.values()))[order])
        return twentieths / 20, max(0, excess[order[np.searchsorted(covered, share * self.pairs)]])


def prepare(
    languages: Languages,
    prefixes: Prefixes,
    destination: Path,
    vocab_size: int,
    character_coverage: float = 1.0,
    max_length: int = 1024,
    workers: int = 1,
) -> dict[str, SplitReport]:
    """`prepare_corpora` for one corpus, in subwords."""
    options = (vocab_size, character_coverage, max_length, workers)
    return prepare_corpora([languages], prefixes, destination, *options)[tuple(languages)]


def prepare_corpora(
    corpora: Sequence[Languages],
    prefixes: Prefixes,
    destination: Path,
    vocab_size: int,
    character_coverage: float = 1.0,
    max_length: int = 1024,
    workers: int = 1,
    unit: str = "subword",
    kept: Mapping[str, Path] | None = None,
    normalization: Normalization | None = None,
    placeholders: bool = False,
    columns: str | None = None,
) -> dict[Languages, dict[str, SplitReport]]:
    """Writes the splits that `prefixes` names (train, valid, test), with one vocabulary learned on train.

    A split is one corpus or several, in any format of `read_corpus`, which also takes `columns`.
    `unit` is subword, character or word. A language in `kept` takes that folder's vocabulary instead.
    Empty and over-long pairs are dropped, except from the test set, whose lines must keep their numbers.
    `normalization` is by default that of an earlier run in `destination`, or else nfc. A vocabulary with
    `placeholders`, new or kept, brings extra training pairs that teach them.
    """
    sources = find_sources(corpora, prefixes, columns)
    stems = [stem for languages, splits in sources.items() for split in splits for stem in _stems(split, languages)]
    inputs = [path for splits in sources.values() for group in splits.values() for one in group for path in one.paths]
    check_destination(destination, stems, {language for languages in sources for language in languages}, inputs)
    codecs = {language: load_codec(folder, language) for language, folder in (kept or {}).items()}
    if placeholders and not all(codec.has_placeholders for codec in codecs.values()):
        raise InputError("--placeholders needs a new vocabulary, or a kept one that was learned with them")
    new = [language for languages in sources for language in languages if language not in codecs]

    with staging_folder(destination, partial(own_files, stems=stems)) as staging:
        if new:
            rule = normalization or _earlier_normalization(destination, new[0])
            text = _training_text(sources, new)
            model = learn_subwords(text, vocab_size, character_coverage, workers, unit, rule, placeholders)
            codecs |= dict.fromkeys(new, _new_codec(model))
        reports: dict[Languages, dict[str, SplitReport]] = {languages: {} for languages in sources}
        for languages, splits in sources.items():
            sides = [codecs[language] for language in languages]
            for split, group in splits.items():
                names = _stems(split, languages)
                writers = [
                    BinaryWriter(staging / name, len(side.dictionary)) for name, side in zip(names, sides, strict=True)
                ]
                with ExitStack() as stack:
                    kept_text = filter(keeps_text, names)
                    copies = [stack.enter_context((staging / f"{name}.txt").open("wb")) for name in kept_text]
                    reports[languages][split] = _write(group, sides, writers, copies, max_length, workers, split)
                for language, writer in zip(languages, writers, strict=True):
                    if split == "train" and language in new:
                        dictionary = codecs[language].dictionary
                        dictionary.count = (dictionary.count + writer.counts).tolist()
        _write_vocabularies(codecs, staging)
        earlier = keep_earlier_vocabulary(destination, staging, stems)
    if earlier:
        logger.warning("the vocabulary has changed; %s keeps the old one for the models trained on it", earlier)
    return reports


def _stems(split: str, languages: Languages) -> list[str]:
    return [f"{split}.{'-'.join(languages)}.{one}" for one in languages] if languages[1:] else [split]


def _training_text(sources: Mapping[Languages, Splits], wanted: Sequence[str]) -> Iterator[str]:
    seen: set[Path] = set()  # one language's file may serve several pairs
    for languages, splits in sources.items():
        for source in splits["train"]:
            sides = [side for side, language in enumerate(languages) if language in wanted]
            if not source.is_one_file:
                sides = [side for side in sides if source.paths[side] not in seen]
                seen.update(source.paths)
            yield from (row[side] for row in source.rows() if all(row) for side in sides)


def _new_codec(model: bytes) -> Codec:
    tokenizer = SentencePiece(sentencepiece.SentencePieceProcessor(model_proto=model))
    dictionary = Dictionary()
    for symbol in tokenizer.symbols[len(SPECIAL_IDS) :]:
        dictionary.add_symbol(symbol, n=0)
    return Codec(tokenizer, dictionary)


def _earlier_normalization(destination: Path, language: str) -> Normalization:
    try:
        return load_tokenizer(destination, language).normalization
    except InputError:
        return "nfc"


def _write(
    sources: Sequence[Source],
    sides: list[Codec],
    writers: list[BinaryWriter],
    copies: Sequence[IO[bytes]],
    max_length: int,
    workers: int,
    split: str,
) -> SplitReport:
    report, keep_all = SplitReport(), split == "test"
    own_rows = chain.from_iterable(source.rows() for source in sources)

    def write(rows: Iterator[Sequence[str]]) -> None:
        while batch := list(islice(rows, BATCH_LINES)):
            good = []
            for text, row in zip(batch, _encode(batch, sides, workers), strict=True):
                lengths = tuple(map(len, row))
                empty = min(lengths) == 1 and len(row) > 1  # in one language, a blank line ends a document
                long = max(lengths) > max_length and not empty
                report.empty_pairs += empty
                report.long_pairs += long
                if keep_all or not (empty or long):
                    good.append(row)
                    report.lengths[lengths] += 1
                    for copy, line in zip(copies, text, strict=False):
                        copy.write(f"{line}\n".encode())
            for index, writer in enumerate(writers):
                writer.add([row[index] for row in good])

    if split == "train" and len(sides) == 2 and all(side.has_placeholders for side in sides):
        lessons = Lessons()
        write(lessons.watch(own_rows))
        own_pairs = report.lengths.total()
        write(iter(lessons))
        report.lessons = report.lengths.total() - own_pairs
    else:
        write(own_rows)
    if not keep_all and all(max(lengths) == 1 for lengths in report.lengths):
        names = " and ".join(str(source.paths[0]) for source in sources)
        raise InputError(f"every line of {names} is empty or over --max-length {max_length}")

    for writer in writers:
        writer.finish()
    report.pairs = report.lengths.total()
    report.source_tokens, report.target_tokens, *_ = *(int(writer.counts.sum()) for writer in writers), 0
    report.unknown_tokens = sum(int(writer.counts[SPECIAL_IDS["unk_id"]]) for writer in writers)
    return report


def _encode(batch: list[Sequence[str]], sides: list[Codec], workers: int) -> Iterator[tuple[list[int], ...]]:
    """A source loses its hints for line breaks, as in translation.

    It keeps its marks of direction: fairseq also reads a pair's files the other way round, and output needs them.
    """
    columns = [list(column) for column in zip(*batch, strict=True)]
    if len(sides) == 2 and sides[0].tokenizer.normalization == "nfc":
        columns[0] = list(map(without_break_hints, columns[0]))
    return zip(*(side.encode(column, workers) for side, column in zip(sides, columns, strict=True)), strict=True)


def _write_vocabularies(codecs: Mapping[str, Codec], folder: Path) -> None:
    for language, codec in codecs.items():
        codec.dictionary.save(str(folder / dictionary_name(language if len(codecs) > 1 else None)))
    save_tokenizers({language: codec.tokenizer for language, codec in codecs.items()}, folder)
