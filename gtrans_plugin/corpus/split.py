"""Users' corpora to clean training, validation and test text."""

import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..files import staging_folder
from ..files.rules import check_output_folder
from .clean import Fault, Fingerprints, find_faults
from .dropped import DroppedPairs
from .formats import corpus_files, read_pairs, refuse_idle_columns
from .held_out import Hashes, choose_held_out, held_out_size, shares_sentence
from .seen import Seen

SPLITS = ("train", "valid", "test")
DROPPED_FILE = "dropped.tsv"

Files = Sequence[IO[str]]  # the source's and the target's


@dataclass
class SplitsReport:
    pairs: dict[str, int]  # by split
    dropped: dict[str, int]  # by kind
    overlap: dict[str, int]  # for each held-out set that was given, its pairs with a sentence in training

    def lines(self) -> list[str]:
        lines = ["pairs: " + ", ".join(f"{count:,} {split}" for split, count in self.pairs.items())]
        if kinds := [f"{count:,} {kind}" for kind, count in self.dropped.items() if count]:
            lines.append(f"dropped: {', '.join(kinds)} (listed in {DROPPED_FILE})")
        for split, count in self.overlap.items():
            warning = ", so its scores will be too high" * bool(count)
            lines.append(f"{split}: {count:,} of {self.pairs[split]:,} pairs share a sentence with training{warning}")
        return lines


def write_splits(
    corpora: Sequence[str],
    languages: tuple[str, str],
    folder: Path,
    *,
    valid: str | None = None,
    test: str | None = None,
    columns: str | None = None,
    seen: Seen | None = None,
) -> SplitsReport:
    """Writes `{train,valid,test}.LANGUAGE` and `dropped.tsv` into `folder`, reading each corpus once.

    A held-out set that is given loses only its pairs with an empty side. One that is not is taken out of `corpora`.
    """
    given = {split: corpus for split, corpus in (("valid", valid), ("test", test)) if corpus is not None}
    names = {split: [f"{split}.{language}" for language in languages] for split in SPLITS}
    inputs = [corpus_files(corpus, languages) for corpus in (*corpora, *given.values())]
    refuse_idle_columns(columns, inputs)
    written = [*chain.from_iterable(names.values()), DROPPED_FILE]
    check_output_folder("the folder", folder, written, written, chain.from_iterable(inputs))

    with staging_folder(folder) as staging, ExitStack() as stack:
        files = {split: [stack.enter_context(_create(staging / name)) for name in names[split]] for split in SPLITS}
        dropped = DroppedPairs(stack.enter_context(_create(staging / DROPPED_FILE)), languages)
        copied = {split: _copy(corpus, languages, columns, files[split], dropped) for split, corpus in given.items()}
        spool = stack.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n", dir=staging))
        found = _spool(corpora, languages, columns, spool)
        faults = find_faults(found)
        splits = _hold_out(found, faults, copied, seen or Seen(), ", ".join(corpora))
        for line, fault, place in zip(spool, faults.tobytes(), splits.tobytes(), strict=True):
            index, number, source, target = line[:-1].split("\t")
            if fault:
                dropped.add(Fault(fault), corpora[int(index)], int(number), source, target)
            else:
                _write_pair(files[SPLITS[place]], source, target)

    kept = faults == Fault.NONE
    pairs = dict(zip(SPLITS, np.bincount(splits[kept], minlength=len(SPLITS)).tolist(), strict=True))
    training = found.sentences[kept & (splits == 0)]
    return SplitsReport(
        pairs | {split: len(held_out.pairs) for split, held_out in copied.items()},
        dropped.counts,
        {split: int(shares_sentence(held_out.sentences, training).sum()) for split, held_out in copied.items()},
    )


def _create(path: Path) -> IO[str]:
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="\n")  # a file's name may not be UTF-8


def _copy(
    corpus: str, languages: tuple[str, str], columns: str | None, files: Files, dropped: DroppedPairs
) -> Fingerprints:
    found = Fingerprints()
    for source, target, _, number in read_pairs(corpus, languages, columns):
        if source and target:
            _write_pair(files, source, target)
            found.add(source, target)
        else:
            dropped.add(Fault.EMPTY, corpus, number, source, target)
    if not len(found.pairs):
        raise InputError(f"{corpus} has no pair with text on both sides")
    return found


def _spool(corpora: Sequence[str], languages: tuple[str, str], columns: str | None, spool: IO[str]) -> Fingerprints:
    """Puts the pairs on disk until their fates are known. Tidied text holds no tab."""
    found = Fingerprints()
    for index, corpus in enumerate(corpora):
        for source, target, _, number in read_pairs(corpus, languages, columns):
            found.add(source, target)
            spool.write(f"{index}\t{number}\t{source}\t{target}\n")
    spool.seek(0)
    return found


def _hold_out(
    found: Fingerprints, faults: NDArray[np.uint8], given: Mapping[str, Fingerprints], seen: Seen, name: str
) -> NDArray[np.uint8]:
    """Each pair's place in `SPLITS`. The pairs that would leak into training are marked in `faults`."""
    splits = np.zeros(len(faults), np.uint8)
    clean = np.flatnonzero(faults == Fault.NONE)
    if not len(clean):
        kinds = " or ".join(Fault(fault).label for fault in np.unique(faults).tolist())
        raise InputError(f"{name}: no pair is left to train on, as each is {kinds}")
    wanted = [SPLITS.index(split) for split in SPLITS[1:] if split not in given]
    if not wanted:
        return splits
    sentences = found.sentences[clean]
    taken: Hashes = np.concatenate([sentences[:0], *(held_out.sentences for held_out in given.values())])
    taken = np.concatenate([taken, sentences[seen.holds(sentences).any(axis=1)]])
    chosen = choose_held_out(sentences, found.pairs[clean], len(wanted) * held_out_size(len(clean)), taken)
    leaking = shares_sentence(sentences, sentences[chosen])
    if len(chosen) < len(wanted) or leaking.all():
        raise InputError(
            f"{name}: too few different sentences to hold some out, in {len(clean):,} clean pairs; "
            "give more text, or --valid and --test"
        )
    faults[clean[leaking]] = Fault.SHARES_HELD_OUT_SENTENCE
    faults[clean[chosen]] = Fault.NONE
    splits[clean[chosen]] = np.resize(wanted, len(chosen))
    return splits


def _write_pair(files: Files, source: str, target: str) -> None:
    files[0].write(source + "\n")
    files[1].write(target + "\n")
