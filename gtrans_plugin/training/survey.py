"""Measures a corpus for the plan, in one pass over its files."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from ..text.lines import read_lines

BYTES_PER_TOKEN = 4
WORD = re.compile(r"\b[^\W\d_]{2,15}\b")  # each could be a subword of its own
LEAST_WORDS = {2000: 0, 4000: 8000, 8000: 24_000, 16_000: 72_000, 32_000: 216_000}  # different ones, by vocabulary


@dataclass(frozen=True)
class Survey:
    """What the plan needs to know of parallel text, before there is a vocabulary."""

    pairs: int
    tokens: int  # an estimate, for the longer side
    characters: frozenset[str]
    words: int  # different ones, counted only as far as the largest vocabulary needs
    shared_words: float = 0.0  # the share of the poorer side's words that the other has too, in their first lines

    @classmethod
    def of(cls, files: Iterable[Path]) -> "Survey":
        pairs, largest = 0, 0
        characters: set[str] = set()
        words: set[str] = set()
        firsts: list[set[str]] = []
        for path in files:
            lines, pairs, size = read_lines(path), 0, 0
            while batch := list(islice(lines, 10_000)):
                text = " ".join(batch)
                if not pairs:
                    firsts.append(set(WORD.findall(text.casefold())))
                pairs += len(batch)
                size += len(text.encode()) + 1  # the file may be compressed
                characters.update(text)
                if len(words) < max(LEAST_WORDS.values()):
                    words.update(WORD.findall(text))
            largest = max(largest, size)
        shared = len(firsts[0] & firsts[1]) / max(min(map(len, firsts)), 1) if len(firsts) == 2 else 0.0
        return cls(pairs, largest // BYTES_PER_TOKEN + pairs, frozenset(characters), len(words), shared)
