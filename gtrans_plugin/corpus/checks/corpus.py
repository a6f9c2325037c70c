"""Runs every check on a set of corpora. Memory holds some numbers for each pair, and the text stays on disk."""

import tempfile
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...errors import InputError
from ..formats import corpus_files, open_corpus
from ..seen import exact_hashes, sentence_key
from .alignment import OFFSETS, UNRELATED, Aligner, best_states, overall_offset
from .findings import DROPPED, Finding, has, mark
from .repair import repair
from .sides import Sides
from .spool import Block, Spool

MAX_LENGTH_RATIO = 3
LENGTH_SLACK = 10  # characters added to both sides, as the ratio of two short sentences says little
SHORT_WORDS, SHORT_LENGTH = 3, 60  # a name or a term up to this size may be its own translation
MOST = 0.5  # a corpus with a finding in more of its pairs is wrong as a whole

Progress = Callable[[int], object]


@dataclass(eq=False)
class Part:
    """One of the corpora, and its rows among those of all."""

    corpus: str
    files: str
    rows: slice
    flaws: dict[Finding, str] = field(default_factory=dict)  # what is wrong with it as a whole


class CheckedPair(NamedTuple):
    """A pair after its repairs, and as the file has it."""

    source: str
    target: str
    part: Part
    line: int
    original: tuple[str, str]


@contextmanager
def check_corpora(
    corpora: Sequence[str],
    languages: tuple[str, str],
    columns: str | None = None,
    scratch: Path | None = None,
    progress: Progress = lambda pairs: None,
) -> Iterator["CheckedCorpora"]:
    """Reads each corpus once, into a temporary file in `scratch`."""
    with tempfile.TemporaryFile(dir=scratch) as file:
        yield CheckedCorpora(corpora, languages, columns, Spool(file), progress)


class CheckedCorpora:
    """The pairs of several corpora, and what was found in each. The arrays have a row for each pair."""

    def __init__(
        self, corpora: Sequence[str], languages: tuple[str, str], columns: str | None, spool: Spool, progress: Progress
    ) -> None:
        self.languages, self._spool = languages, spool
        self.parts: list[Part] = []
        repairs, lines = array("H"), array("I")
        for corpus in corpora:
            start = len(lines)
            self._read(corpus, columns, repairs, lines)
            files = " and ".join(map(str, corpus_files(corpus, languages)))
            self.parts.append(Part(corpus, files, slice(start, len(lines))))
        self.findings, self.lines = np.array(repairs), np.array(lines)
        self.pair_hashes = np.zeros(len(lines), np.uint64)  # of the exact text
        self.offsets = np.zeros(len(lines), np.int32)  # of a shifted pair, how many pairs on its translation is
        self._lengths = np.zeros((len(lines), 2), np.float32)
        self._check(progress)

    def pairs(self) -> Iterator[CheckedPair]:
        parts = iter(self.parts)
        part = next(parts)
        for rows, block in self._blocks():
            while rows.start >= part.rows.stop:
                part = next(parts)
            block.swap(has(self.findings[rows], Finding.SWAPPED))
            for row, (source, target, line) in enumerate(zip(block.sources, block.targets, block.lines, strict=True)):
                yield CheckedPair(source, target, part, line, block.unrepaired.get(row, (source, target)))

    def texts(self) -> Iterator[tuple[str, str]]:
        """The sources and targets of `pairs` alone, which is quicker."""
        for rows, block in self._blocks():
            block.swap(has(self.findings[rows], Finding.SWAPPED))
            yield from zip(block.sources, block.targets, strict=True)

    def trust(self, part: Part) -> None:
        """Withdraws the findings that concern a corpus as a whole."""
        for kinds in part.flaws:
            self.findings[part.rows] &= ~np.uint16(kinds)
        part.flaws = {}

    def mark_ratios_and_duplicates(self) -> None:
        """Compares the pairs that the other findings leave, so it follows `trust`. Of equal pairs, the first stays."""
        if (left := ~has(self.findings, DROPPED)).any():
            source, target = self._lengths.T
            scale = np.sqrt(np.median(target[left] / source[left]))  # so that no script counts as too short
            ratio = (target / scale + LENGTH_SLACK) / (source * scale + LENGTH_SLACK)
            mark(self.findings, (ratio > MAX_LENGTH_RATIO) | (ratio < 1 / MAX_LENGTH_RATIO), Finding.LENGTH_RATIO)
        rows = np.flatnonzero(~has(self.findings, DROPPED))
        _, firsts = np.unique(self.pair_hashes[rows], return_index=True)
        self.findings[np.delete(rows, firsts)] |= int(Finding.DUPLICATE)

    def _read(self, corpus: str, columns: str | None, repairs: "array[int]", lines: "array[int]") -> None:
        block, paths = Block(), corpus_files(corpus, self.languages)
        for line, source, target in open_corpus(paths, self.languages, columns).pairs:
            if block.is_full:
                self._spool.add(block)
                block = Block()
            original, legible, repaired, is_lost = repair(source, target)
            repairs.append(Finding.LOST_CHARACTERS if is_lost and all(legible) else 0)
            if repaired != original:
                block.unrepaired[len(block)] = original
                repairs[-1] |= Finding.MOJIBAKE if legible != original else 0
                repairs[-1] |= Finding.STRAY_ENTITIES if repaired != legible else 0
            block.add(*repaired, line)
            lines.append(line)
        if not block:
            raise InputError(f"{paths[0]} holds no pair")
        self._spool.add(block)

    def _blocks(self) -> Iterator[tuple[slice, Block]]:
        start = 0
        for block in self._spool:
            yield slice(start, start + len(block)), block
            start += len(block)

    def _check(self, progress: Progress) -> None:
        sample = self._spool.sample()
        sides = Sides(sample, self.languages)
        for block in sample:
            block.swap(sides.swapped(block))
        aligner = Aligner(sample)
        evidence = np.zeros((len(self.lines), len(OFFSETS)), np.float16)
        for rows, block in self._blocks():
            is_swapped = sides.swapped(block)
            mark(self.findings[rows], is_swapped, Finding.SWAPPED)
            block.swap(is_swapped)
            self._check_pairs(rows, block)
            self._check_languages(rows, block, sides)
            evidence[rows] = aligner.evidence(block, self._lengths[rows])
            progress(len(block))
        evidence[has(self.findings, DROPPED | Finding.DOUBTFUL_LANGUAGE)] = 0
        for part in self.parts:
            self._check_alignment(part.rows, evidence[part.rows], sides)
            part.flaws = self._flaws(part.rows, sides)

    def _check_pairs(self, rows: slice, block: Block) -> None:
        findings, pairs = self.findings[rows], list(zip(block.sources, block.targets, strict=True))
        lengths = self._lengths[rows] = block.lengths()
        self.pair_hashes[rows] = exact_hashes(map("\t".join, pairs))
        mark(findings, (lengths == 0).any(axis=1), Finding.EMPTY)
        spaces = np.array([source.count(" ") for source in block.sources])
        is_long = (spaces >= SHORT_WORDS) | (lengths[:, 0] > SHORT_LENGTH)
        is_same = np.array([sentence_key(source) == sentence_key(target) for source, target in pairs])
        mark(findings, is_same & is_long, Finding.UNTRANSLATED)

    def _check_languages(self, rows: slice, block: Block, sides: Sides) -> None:
        texts = block.sources, block.targets
        for side, own, other in zip(sides.sides, texts, texts[::-1], strict=False):
            kind = Finding.WRONG_LANGUAGE if side.is_known else Finding.DOUBTFUL_LANGUAGE
            mark(self.findings[rows], side.is_foreign(own, other), kind)
            mark(self.findings[rows], side.is_in_other_script(own, other), Finding.WRONG_SCRIPT)

    def _check_alignment(self, rows: slice, evidence: NDArray[np.float16], sides: Sides) -> None:
        states = best_states(evidence)
        overall = overall_offset(self._lengths[rows])
        # A summary or an answer is in its source's language, and need not follow its length.
        if overall is None and sides.differ and np.mean(states > 0) <= MOST:
            states[:] = UNRELATED
        self.offsets[rows] = overall if overall and overall not in OFFSETS else np.array([*OFFSETS, 0])[states]
        mark(self.findings[rows], self.offsets[rows] != 0, Finding.SHIFTED)
        mark(self.findings[rows], states == UNRELATED, Finding.MISALIGNED)

    def _flaws(self, rows: slice, sides: Sides) -> dict[Finding, str]:
        findings, flaws = self.findings[rows], {}
        source, target = self.languages

        def is_most(kinds: Finding) -> bool:
            return bool(has(findings, kinds).sum() > MOST * np.sum(~has(findings, Finding.EMPTY)))

        if is_most(Finding.LOST_CHARACTERS):  # little else can be told of such text
            first = self.lines[rows][has(findings, Finding.LOST_CHARACTERS).argmax()]
            return {
                Finding.LOST_CHARACTERS: f"most of its pairs have lost characters, first at line {first}, as when "
                "Excel saves a CSV file in an encoding that lacks them. Save the original again, as UTF-8"
            }
        if is_most(Finding.SWAPPED):
            flaws[Finding.SWAPPED] = (
                f"its sides look swapped: the text given as {source} seems to be {target}. "
                "Exchange the two files, or pick the columns with --columns, such as --columns 2,1"
            )
        if is_most(kinds := Finding.SHIFTED | Finding.MISALIGNED):
            first = int(has(findings, kinds).argmax())
            flaws[kinds] = (
                f"most of its pairs look shifted, first at line {self.lines[rows][first]}, "
                f"where {describe_offset(int(self.offsets[rows][first]))}. Look for a lost or an added line there"
            )
        for language, side in zip(self.languages, sides.sides, strict=False):
            if side.mistaken_for:
                flaws[Finding.WRONG_LANGUAGE] = f"the text given as {language} seems to be {side.mistaken_for}"
        if is_most(kinds := Finding.WRONG_LANGUAGE | Finding.WRONG_SCRIPT):
            flaws.pop(Finding.WRONG_LANGUAGE, None)
            flaws[kinds] = f"most of its pairs seem to be in other languages than {source} and {target}"
        return flaws


def describe_offset(offset: int) -> str:
    if not offset:
        return "the two sides are unrelated"
    distance = "1 pair" if abs(offset) == 1 else f"{abs(offset):,} pairs"
    return f"the translation stands {distance} {'later' if offset > 0 else 'earlier'}"
