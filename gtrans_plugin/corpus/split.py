"""Turns users' corpora into clean training, validation and test text."""

import csv
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, compress
from pathlib import Path
from typing import IO

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError
from ..files import staging_folder
from ..files.owners import DROPPED_FILE, SPLITS
from ..files.rules import check_output_folder
from ..text.spreadsheet import as_text
from .checks.corpus import CheckedCorpora, Part, check_corpora
from .checks.findings import DROPPED, REPAIRED, Finding, count_kinds, has, listed, mark
from .formats import corpus_files, describe_corpus, refuse_idle_columns
from .held_out import choose_held_out
from .run_ons import RunOns
from .seen import Rows, Seen, Sentences

DROPPED_HEADER = ["reason", "corpus", "line"]  # and then the languages
# A given set is scored as the user has it. These may make its scores differ from those on clean text.
NOTED_IN_GIVEN_SETS = REPAIRED | Finding.SHIFTED | Finding.MISALIGNED | Finding.WRONG_LANGUAGE
NOTED_IN_GIVEN_SETS |= Finding.WRONG_SCRIPT | Finding.LOST_CHARACTERS

Places = NDArray[np.uint8]  # each pair's place in `SPLITS`


@dataclass
class SplitsReport:
    pairs: dict[str, int]  # by split
    dropped: dict[str, int]  # by kind
    repaired: dict[str, int]  # by kind
    overlap: dict[str, int]  # for each set that was given, its pairs that shared a sentence with the corpora
    noted: dict[str, dict[str, int]]  # for each set that was given, what was found in it and left, by kind

    def lines(self) -> list[str]:
        lines = [f"pairs: {listed(self.pairs)}"]
        if kinds := listed(self.dropped):
            lines.append(f"dropped: {kinds} (listed in {DROPPED_FILE})")
        if kinds := listed(self.repaired):
            lines.append(f"repaired: {kinds} (gtrans check lists them)")
        for split, count in self.overlap.items():
            if count:
                lines.append(
                    f"{split}: {count:,} of {self.pairs[split]:,} pairs shared a sentence with the corpus; "
                    "those sentences are left out of training"
                )
            if kinds := listed(self.noted[split]):
                lines.append(f"{split}: kept as it is given, with {kinds} (gtrans check --output cleans it)")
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
    is_seen_by_teacher: bool = False,
    trust_corpus: bool = False,
    show: Callable[[str], object] | None = None,
) -> SplitsReport:
    """Checks the corpora, and writes `{train,valid,test}.LANGUAGE` and `dropped.tsv` into `folder`.

    A held-out set that is not given is taken out of `corpora`. No held-out sentence stays in training, and none is in
    `seen`, the record of a model that is to be fine-tuned or of a teacher. A corpus that looks swapped, shifted or in
    another language as a whole is refused, unless it is trusted. `show` is told each corpus's first pair before the
    slow work starts.
    """
    seen, model = seen or Seen(), "the teacher" if is_seen_by_teacher else "the starting model"
    given = {split: corpus for split, corpus in (("valid", valid), ("test", test)) if corpus is not None}
    every_corpus = [*corpora, *given.values()]
    inputs = [corpus_files(corpus, languages) for corpus in every_corpus]
    refuse_idle_columns(columns, inputs)
    written = _names(languages)
    own = set(written) & set(_earlier_names(folder))
    check_output_folder("the folder", folder, written, own, chain.from_iterable(inputs))
    for corpus, files in zip(every_corpus, inputs, strict=True):
        if show and all(map(Path.is_file, files)):  # a pipe can be read only once
            show(describe_corpus(corpus, languages, columns))

    with (
        staging_folder(folder, lambda _: own) as staging,
        check_corpora(every_corpus, languages, columns, staging) as checked,
    ):
        for part in checked.parts:
            if trust_corpus:
                checked.trust(part)
            elif part.flaws:
                flaws = "; and ".join(part.flaws.values())
                raise InputError(f"{part.files}: {flaws}. If the corpus is right as it is, give --trust-corpus")
        checked.mark_ratios_and_duplicates()
        parts = dict(zip(given, checked.parts[len(corpora) :], strict=True))
        noted = {split: count_kinds(checked.findings[part.rows], NOTED_IN_GIVEN_SETS) for split, part in parts.items()}
        sentences = Sentences.of(checked.texts(), 2)
        is_seen = sentences.where(seen.holds)
        places = _place_given_sets(checked, parts, is_seen, model)
        overlap = _leave_out_given_sentences(checked, sentences, places, list(given))
        # A teacher's corpus is split as a whole, which finds the teacher's own held-out pairs again.
        pool = np.ones_like(is_seen) if is_seen_by_teacher else ~is_seen
        wanted = [split for split in SPLITS[1:] if split not in given]
        _hold_out(checked, sentences, places, wanted, pool, is_seen, model, corpora)
        _write(checked, places, list(parts.values()), staging)

    is_kept = ~has(checked.findings, DROPPED)
    return SplitsReport(
        dict(zip(SPLITS, np.bincount(places[is_kept], minlength=len(SPLITS)).tolist(), strict=True)),
        count_kinds(checked.findings, DROPPED),
        count_kinds(checked.findings[is_kept], REPAIRED),
        overlap,
        noted,
    )


def _names(languages: Sequence[str]) -> list[str]:
    return [DROPPED_FILE, *(f"{split}.{language}" for split in SPLITS for language in languages)] if languages else []


def _earlier_names(folder: Path) -> list[str]:
    """Returns what an earlier run wrote in a folder. The header of its table of dropped pairs names its languages."""
    if not (folder / DROPPED_FILE).is_file():
        return []
    with (folder / DROPPED_FILE).open(encoding="utf-8", errors="replace") as file:
        header = file.readline(1000).rstrip("\n").split("\t")
    return _names(header[len(DROPPED_HEADER) :]) if header[: len(DROPPED_HEADER)] == DROPPED_HEADER else []


def _place_given_sets(checked: CheckedCorpora, parts: Mapping[str, Part], is_seen: Rows, model: str) -> Places:
    """A given set loses only its pairs with an empty side, and those that the earlier model was trained on."""
    places = np.zeros(len(checked.findings), np.uint8)
    for split, part in parts.items():
        places[part.rows] = SPLITS.index(split)
        findings = checked.findings[part.rows]
        findings &= int(Finding.EMPTY)
        if findings.all():
            raise InputError(f"{part.corpus} has no pair with text on both sides")
        mark(findings, is_seen[part.rows], Finding.SEEN_BY_STARTING_MODEL)
        if findings.all():
            raise InputError(f"{model} was trained on all of {part.corpus}; give other pairs as --{split}")
    return places


def _leave_out_given_sentences(
    checked: CheckedCorpora, sentences: Sentences, places: Places, given: Sequence[str]
) -> dict[str, int]:
    if not given:
        return {}
    is_kept = ~has(checked.findings, DROPPED)
    training = sentences[is_kept & (places == 0)].hashes()
    is_shared = _shares_sentence(checked, sentences, is_kept & (places != 0))
    mark(checked.findings, is_shared & (places == 0), Finding.SHARES_HELD_OUT_SENTENCE)
    held_out = {split: sentences[is_kept & (places == SPLITS.index(split))] for split in given}
    return {split: int(own.among(training).sum()) for split, own in held_out.items()}


def _hold_out(
    checked: CheckedCorpora,
    sentences: Sentences,
    places: Places,
    splits: list[str],
    pool: Rows,
    is_seen: Rows,
    model: str,
    corpora: Sequence[str],
) -> None:
    """Moves unseen pairs of `pool` from training to `splits`, and drops those that would leak their sentences."""
    name, findings = ", ".join(corpora), checked.findings
    is_clean = ~has(findings, DROPPED) & (places == 0)
    if not is_clean.any():
        kinds = listed(count_kinds(findings[places == 0], DROPPED))
        raise InputError(f"{name}: no pair is left to train on, as all are dropped: {kinds}")
    if not splits:
        return
    is_unseen, rows = is_clean & ~is_seen, np.flatnonzero(is_clean & pool)
    chosen = rows[choose_held_out(sentences[is_clean & pool], checked.pair_hashes[rows], len(splits), is_unseen[rows])]
    places[chosen] = np.resize([SPLITS.index(split) for split in splits], len(chosen))
    is_shared = is_clean & _shares_sentence(checked, sentences, is_clean & (places != 0))
    if len(chosen) < len(splits) or is_shared.sum() == is_clean.sum():
        which = f"clean pairs that {model} has not seen" if is_seen.any() else "clean pairs"
        raise InputError(
            f"{name}: too few different sentences to hold some out, in {is_unseen.sum():,} {which}; "
            "give more text, or --valid and --test"
        )
    mark(findings, is_shared & (places == 0), Finding.SHARES_HELD_OUT_SENTENCE)


def _shares_sentence(
    checked: CheckedCorpora, sentences: Sentences, is_held_out: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    run_ons = RunOns(chain.from_iterable(compress(checked.texts(), is_held_out.tobytes())))
    runs_on = np.fromiter(map(run_ons.holds, checked.texts()), np.bool_)
    return sentences.among(sentences[is_held_out].hashes()) | runs_on


def _write(checked: CheckedCorpora, places: Places, given: Sequence[Part], folder: Path) -> None:
    with ExitStack() as stack:

        def create(name: str) -> IO[str]:  # a corpus's name may not be UTF-8
            file = (folder / name).open("w", encoding="utf-8", errors="backslashreplace", newline="\n")
            return stack.enter_context(file)

        files = [[create(f"{split}.{language}") for language in checked.languages] for split in SPLITS]
        dropped = csv.writer(create(DROPPED_FILE), csv.excel_tab, lineterminator="\n")
        dropped.writerow([*DROPPED_HEADER, *checked.languages])
        reasons = checked.findings & int(DROPPED)
        for pair, reason, place in zip(checked.pairs(), reasons.data, places.data, strict=True):
            if reason:
                origin = as_text(pair.part.corpus), pair.line
                dropped.writerow([Finding(reason).label, *origin, *map(as_text, pair.original)])
            else:
                source, target = pair.original if place and pair.part in given else (pair.source, pair.target)
                files[place][0].write(source + "\n")
                files[place][1].write(target + "\n")
