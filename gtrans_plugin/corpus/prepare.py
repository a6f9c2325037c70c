"""Raw text to a vocabulary and a fairseq data folder."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
import sentencepiece
from fairseq.data import Dictionary

from ..checkpoints.folder import is_model_folder
from ..errors import InputError
from ..files import staging_folder
from ..models.vocabulary import load_codec
from ..text.codec import Codec, dictionary_name
from ..text.lines import find_corpus_file, read_aligned
from ..text.subwords import SPECIAL_IDS, learn_subwords
from ..text.tokenizers import TOKENIZER_FILES, SentencePiece, save_tokenizers
from .binary import BinaryWriter

BATCH_LINES = 10_000

Languages = tuple[str, ...]  # a source and a target, or one language alone
Files = tuple[Path, ...]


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

    def unfolding(self, share: float = 0.99) -> tuple[float, int]:
        """ByteNet's a and b: the ratio of the lengths, and the least b for which `share` of the targets fit."""
        twentieths = max(20, math.ceil(20 * self.target_tokens / self.source_tokens))
        excess = [target - math.ceil(twentieths * source / 20) for source, target in self.lengths]
        order = np.argsort(excess)
        covered = np.cumsum(np.array(list(self.lengths.values()))[order])
        return twentieths / 20, max(0, excess[order[np.searchsorted(covered, share * self.pairs)]])


def prepare(
    languages: Languages,
    prefixes: Mapping[str, str],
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
    prefixes: Mapping[str, str],
    destination: Path,
    vocab_size: int,
    character_coverage: float = 1.0,
    max_length: int = 1024,
    workers: int = 1,
    unit: str = "subword",
    kept: Mapping[str, Path] | None = None,
) -> dict[Languages, dict[str, SplitReport]]:
    """Writes the splits that `prefixes` names (train, valid, test), with one vocabulary learned on train.

    `unit` is subword, character or word. A language in `kept` takes that folder's vocabulary instead.
    Empty and over-long pairs are dropped, except from the test set, whose lines must keep their numbers.
    """
    if is_model_folder(destination):
        raise InputError(f"--destdir {destination} is a model folder; choose another")
    files = _checked_files(corpora, prefixes)
    codecs = {language: load_codec(folder, language) for language, folder in (kept or {}).items()}
    new = [language for languages in files for language in languages if language not in codecs]

    with staging_folder(destination) as staging:
        if new:
            model = learn_subwords(_training_text(files, new), vocab_size, character_coverage, workers, unit)
            codecs |= dict.fromkeys(new, _new_codec(model))
        reports: dict[Languages, dict[str, SplitReport]] = {languages: {} for languages in files}
        for languages, splits in files.items():
            sides = [codecs[language] for language in languages]
            for split, paths in splits.items():
                names = [f"{split}.{'-'.join(languages)}.{one}" for one in languages] if languages[1:] else [split]
                writers = [
                    BinaryWriter(staging / name, len(side.dictionary)) for name, side in zip(names, sides, strict=True)
                ]
                reports[languages][split] = _write(paths, sides, writers, max_length, workers, split == "test")
                for language, writer in zip(languages, writers, strict=True):
                    if split == "train" and language in new:
                        dictionary = codecs[language].dictionary
                        dictionary.count = (dictionary.count + writer.counts).tolist()
                if split == "test":
                    _write_text(paths, [staging / f"{name}.txt" for name in names])
        _write_vocabularies(codecs, staging)
        stale = _stale_tokenizers(staging, destination)
    for path in stale:
        path.unlink()
    return reports


def _checked_files(corpora: Sequence[Languages], prefixes: Mapping[str, str]) -> dict[Languages, dict[str, Files]]:
    """Each corpus's files, read once to find a bad one before the slow part."""
    files: dict[Languages, dict[str, Files]] = {}
    for languages in map(tuple, corpora):
        if len(set(languages)) < len(languages):
            raise InputError(f"--source-lang and --target-lang are both {languages[0]}")
        if languages[::-1] not in files:  # fairseq reads a pair's files in both directions
            files[languages] = {split: _find_files(prefix, languages) for split, prefix in prefixes.items()}
    for splits in files.values():
        for paths in splits.values():
            if sum(map(all, read_aligned(*paths))) == 0:
                raise InputError(f"{paths[0]} and {paths[-1]} have no line with text on both sides")
    return files


def _find_files(prefix: str, languages: Languages) -> Files:
    """`PREFIX.LANGUAGE`, where `{pair}` in the prefix stands for `SOURCE-TARGET`, in either order."""
    try:
        return tuple(find_corpus_file(prefix.replace("{pair}", "-".join(languages)), one) for one in languages)
    except InputError:
        return tuple(find_corpus_file(prefix.replace("{pair}", "-".join(languages[::-1])), one) for one in languages)


def _training_text(files: Mapping[Languages, Mapping[str, Files]], wanted: Sequence[str]) -> Iterator[str]:
    seen: set[Path] = set()  # one file may serve several pairs
    for languages, splits in files.items():
        paths = splits["train"]
        sides = [side for side, path in enumerate(paths) if languages[side] in wanted and path not in seen]
        seen.update(paths)
        yield from (row[side] for row in read_aligned(*paths) if all(row) for side in sides)


def _new_codec(model: bytes) -> Codec:
    tokenizer = SentencePiece(sentencepiece.SentencePieceProcessor(model_proto=model))
    dictionary = Dictionary()
    for symbol in tokenizer.symbols[len(SPECIAL_IDS) :]:
        dictionary.add_symbol(symbol, n=0)
    return Codec(tokenizer, dictionary)


def _write(
    paths: Files, sides: list[Codec], writers: list[BinaryWriter], max_length: int, workers: int, keep_all: bool
) -> SplitReport:
    report, rows = SplitReport(), read_aligned(*paths)
    while batch := list(islice(rows, BATCH_LINES)):
        columns = (side.encode(list(text), workers) for side, text in zip(sides, zip(*batch, strict=True), strict=True))
        good = []
        for row in zip(*columns, strict=True):
            lengths = tuple(map(len, row))
            empty = min(lengths) == 1 and len(row) > 1  # in one language, a blank line ends a document
            long = max(lengths) > max_length and not empty
            report.empty_pairs += empty
            report.long_pairs += long
            if keep_all or not (empty or long):
                good.append(row)
                report.lengths[lengths] += 1
        for index, writer in enumerate(writers):
            writer.add([row[index] for row in good])
    if not keep_all and all(max(lengths) == 1 for lengths in report.lengths):
        raise InputError(f"every line of {paths[0]} is empty or over --max-length {max_length}")

    for writer in writers:
        writer.finish()
    report.pairs = report.lengths.total()
    report.source_tokens, report.target_tokens, *_ = *(int(writer.counts.sum()) for writer in writers), 0
    report.unknown_tokens = sum(int(writer.counts[SPECIAL_IDS["unk_id"]]) for writer in writers)
    return report


def _write_text(paths: Files, outputs: list[Path]) -> None:
    """The tidied test set, to score against: fairseq's own references have lost their unknown words."""
    with ExitStack() as stack:
        streams = [stack.enter_context(output.open("wb")) for output in outputs]
        for row in read_aligned(*paths):
            for stream, line in zip(streams, row, strict=True):
                stream.write(f"{line}\n".encode())


def _write_vocabularies(codecs: Mapping[str, Codec], folder: Path) -> None:
    for language, codec in codecs.items():
        codec.dictionary.save(str(folder / dictionary_name(language if len(codecs) > 1 else None)))
    save_tokenizers({language: codec.tokenizer for language, codec in codecs.items()}, folder)


def _stale_tokenizers(staging: Path, destination: Path) -> list[Path]:
    """An earlier run's tokeniser files that this one does not replace.

    A split left from a run with another vocabulary would be read as nonsense, so it is refused.
    """
    earlier, new = (
        {path.name: path.read_bytes() for path in folder.iterdir() if path.name.endswith(TOKENIZER_FILES)}
        for folder in (destination, staging)
    )
    left = [index for index in sorted(destination.glob("*.idx")) if not (staging / index.name).exists()]
    if left and earlier != new:
        raise InputError(
            f"{left[0]} was made with another vocabulary, and this run does not replace it; "
            "remove it, or choose another --destdir"
        )
    stale = [destination / name for name in earlier.keys() - new.keys()]
    if stale and not any(destination.glob("*.idx")):
        raise InputError(f"{stale[0]} would be taken for this data's tokeniser; choose another --destdir")
    return stale
