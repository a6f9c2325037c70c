"""Raw parallel text to a joint SentencePiece model and a fairseq data folder."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import sentencepiece
import torch
from fairseq.data import Dictionary, indexed_dataset

from .errors import InputError
from .files import staging_folder
from .text.lines import find_corpus_file, read_pairs
from .text.subwords import MODEL_FILE, SPECIAL_IDS, learn_subwords, pieces

BATCH_LINES = 10_000


@dataclass
class SplitReport:
    pairs: int = 0
    source_tokens: int = 0
    target_tokens: int = 0
    unknown_tokens: int = 0
    empty_pairs: int = 0
    long_pairs: int = 0


def prepare(
    languages: tuple[str, str],
    prefixes: Mapping[str, str],
    destination: Path,
    vocab_size: int,
    character_coverage: float = 1.0,
    max_length: int = 1024,
    workers: int = 1,
) -> dict[str, SplitReport]:
    """Writes the splits that `prefixes` names (train, valid, test), with subwords learned on train.

    Empty and over-long pairs are dropped, except from the test set, whose lines must keep their numbers.
    """
    if languages[0] == languages[1]:
        raise InputError(f"--source-lang and --target-lang are both {languages[0]}")
    files = {
        split: (find_corpus_file(prefix, languages[0]), find_corpus_file(prefix, languages[1]))
        for split, prefix in prefixes.items()
    }
    for source, target in files.values():  # find a bad file before the slow part
        if sum(map(all, read_pairs(source, target))) == 0:
            raise InputError(f"{source} and {target} have no line with text on both sides")

    with staging_folder(destination) as staging:
        sentences = (text for pair in read_pairs(*files["train"]) if all(pair) for text in pair)
        model = learn_subwords(sentences, vocab_size, character_coverage, workers)
        (staging / MODEL_FILE).write_bytes(model)
        subwords = sentencepiece.SentencePieceProcessor(model_proto=model, num_threads=workers)

        reports = {}
        counts = np.zeros(len(subwords), dtype=np.int64)
        for split, paths in files.items():
            stems = [staging / f"{split}.{'-'.join(languages)}.{language}" for language in languages]
            pairs = _encode(read_pairs(*paths), subwords)
            reports[split], split_counts = _write(pairs, stems, len(subwords), max_length, split == "test")
            if reports[split].pairs == 0:
                raise InputError(f"every pair in {paths[0]} is empty or over --max-length {max_length}")
            if split == "train":
                counts = split_counts
            if split == "test":
                _write_text(read_pairs(*paths), stems)

        dictionary = Dictionary()
        for piece, count in list(zip(pieces(subwords), counts, strict=True))[len(SPECIAL_IDS) :]:
            dictionary.add_symbol(piece, int(count))
        for language in languages:
            dictionary.save(str(staging / f"dict.{language}.txt"))
        _refuse_mixed_vocabularies(staging, destination)
    return reports


def _encode(
    pairs: Iterator[tuple[str, str]], subwords: sentencepiece.SentencePieceProcessor
) -> Iterator[tuple[list[int], ...]]:
    while batch := list(islice(pairs, BATCH_LINES)):
        yield from zip(*(subwords.encode(list(side), add_eos=True) for side in zip(*batch, strict=True)), strict=True)


def _write(
    pairs: Iterator[tuple[list[int], ...]], stems: list[Path], vocab_size: int, max_length: int, keep_all: bool
) -> tuple[SplitReport, np.ndarray]:
    """Writes one split. Gives its report, and how often each id occurs."""
    report = SplitReport()
    counts = np.zeros(vocab_size, dtype=np.int64)
    builders = [indexed_dataset.make_builder(f"{stem}.bin", "mmap", vocab_size) for stem in stems]
    for pair in pairs:
        empty, long = min(map(len, pair)) == 1, max(map(len, pair)) > max_length
        report.empty_pairs += empty
        report.long_pairs += long and not empty
        if (empty or long) and not keep_all:
            continue
        report.pairs += 1
        report.source_tokens += len(pair[0])
        report.target_tokens += len(pair[1])
        for builder, ids in zip(builders, map(np.array, pair), strict=True):
            builder.add_item(torch.from_numpy(ids))
            np.add.at(counts, ids, 1)
    for builder, stem in zip(builders, stems, strict=True):
        builder.finalize(f"{stem}.idx")
    report.unknown_tokens = int(counts[SPECIAL_IDS["unk_id"]])
    return report, counts


def _write_text(pairs: Iterator[tuple[str, str]], stems: list[Path]) -> None:
    """The tidied test set, to score against: fairseq's own references have lost their unknown words."""
    for stem, lines in zip(stems, zip(*pairs, strict=True), strict=True):
        Path(f"{stem}.txt").write_bytes("".join(f"{line}\n" for line in lines).encode())


def _refuse_mixed_vocabularies(staging: Path, destination: Path) -> None:
    """A split left from an earlier run would be read with the new dictionary, as nonsense."""
    earlier = destination / MODEL_FILE
    if earlier.is_file() and earlier.read_bytes() == (staging / MODEL_FILE).read_bytes():
        return
    for index in sorted(destination.glob("*.idx")):
        if not (staging / index.name).exists():
            raise InputError(
                f"{index} was made with another vocabulary, and this run does not replace it; "
                "remove it, or choose another --destdir"
            )
