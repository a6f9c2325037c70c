"""Adds a model's scores to a Moses phrase table or n-best list, and changes no other byte."""

import math
import sys
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from ..errors import InputError
from ..text.codec import Codec
from ..text.lines import input_name, read_exact_lines, tidy
from .scorer import Scorer, TooLongError

SEPARATOR = "|||"
SCORES = 2  # the field that holds the features, in both formats
BUFFER_LINES = 10_000
NO_SCORE = -100_000  # stands for -inf, which the tuning of weights cannot add up


class Entry:
    """A line of either format. A blank one has no scores, and is copied."""

    def __init__(self, line: str, place: str) -> None:
        self.fields, self.place = line.split(SEPARATOR), place
        self.is_blank = not tidy(line)
        if not self.is_blank and len(self.fields) <= SCORES:
            raise self.error(f"has {len(self.fields)} of the 3 fields that {SEPARATOR} should separate")

    def text(self, field: int) -> str:
        return tidy(self.fields[field])

    def add(self, scores: str) -> None:
        old = self.fields[SCORES]
        end = len(old.rstrip())
        self.fields[SCORES] = f"{old[:end]} {scores}{old[end:]}"

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.place}: {problem}")

    def __str__(self) -> str:
        return SEPARATOR.join(self.fields)


def phrase_pairs(table: Path | None) -> Iterator[tuple[str, str]]:
    """Each entry's source and target."""
    return (_phrase_pair(entry) for batch in _batches(table) for entry in batch if not entry.is_blank)


def score_phrase_table(scorer: Scorer, table: Path | None, unknown_penalty: bool = False) -> Iterator[str]:
    """The table's lines, each with `p(target | source)`. Moses takes logs, so a count of n is written as e^n."""
    if not scorer.reads_source:
        raise InputError("a phrase table needs a translation model, and this is a language model")
    for batch in _batches(table):
        entries = [entry for entry in batch if not entry.is_blank]
        pairs = [_phrase_pair(entry) for entry in entries]
        sources, targets = ([pair[side] for pair in pairs] for side in (0, 1))
        for entry, log_prob in zip(entries, _log_probs(scorer, entries, targets, sources), strict=True):
            entry.add(f"{max(math.exp(log_prob), sys.float_info.min):.6g}")
            if unknown_penalty:
                unknown = _unknown_words(scorer.source, entry.text(0)) + _unknown_words(scorer.target, entry.text(1))
                entry.add(f"{math.exp(min(unknown, math.log(sys.float_info.max))):.6g}")
        yield from map(str, batch)


def score_nbest_list(
    scorer: Scorer, nbest: Path | None, sources: Sequence[str] | None, name: str, unknown_penalty: bool = False
) -> Iterator[str]:
    """The list's lines, each with the feature `NAME= LOG_PROBABILITY`. The total is left for Moses to tune."""
    for batch in _batches(nbest):
        entries = [entry for entry in batch if not entry.is_blank]
        numbers = [_sentence_number(entry, sources, name) for entry in entries]
        hypotheses = [entry.text(1) for entry in entries]
        given = None if sources is None else [sources[number] for number in numbers]
        for entry, log_prob in zip(entries, _log_probs(scorer, entries, hypotheses, given), strict=True):
            entry.add(f"{name}= {max(log_prob, NO_SCORE):.6g}")
            if unknown_penalty:
                entry.add(str(_unknown_words(scorer.target, entry.text(1))))
        yield from map(str, batch)


def _batches(path: Path | None) -> Iterator[list[Entry]]:
    lines = enumerate(read_exact_lines(path), start=1)
    while batch := [Entry(line, f"{input_name(path)}, line {number}") for number, line in islice(lines, BUFFER_LINES)]:
        yield batch


def _phrase_pair(entry: Entry) -> tuple[str, str]:
    if not (entry.text(0) and entry.text(1)):
        raise entry.error("a phrase is empty")
    try:
        scores = [float(score) for score in entry.fields[SCORES].split()]
    except ValueError:
        scores = []
    if not scores:
        raise entry.error("the third field must be the scores, as numbers")
    return entry.text(0), entry.text(1)


def _sentence_number(entry: Entry, sources: Sequence[str] | None, name: str) -> int:
    if not entry.text(0).isdecimal() or len(entry.text(0)) > 18:
        raise entry.error("the first field must be the sentence's number")
    number = int(entry.text(0))
    if sources is not None and number >= len(sources):
        raise entry.error(f"is for sentence {number}, counted from 0, but --source has {len(sources):,} lines")
    if f"{name}=" in entry.fields[SCORES].split():
        raise entry.error(f"already has a feature {name}; give another --name")
    return number


def _log_probs(scorer: Scorer, entries: list[Entry], targets: list[str], sources: list[str] | None) -> list[float]:
    try:
        return scorer.log_probs(targets, sources)
    except TooLongError as error:
        raise entries[error.index].error(str(error)) from None


def _unknown_words(codec: Codec, text: str) -> int:
    return sum(codec.dictionary.unk() in ids for ids in codec.encode(text.split()))
