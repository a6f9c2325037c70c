"""Keeps a corpus on disk in blocks, so that it is parsed once and memory does not hold its text."""

import pickle
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO

import numpy as np
from numpy.typing import NDArray

BLOCK_PAIRS = 1000
BLOCK_CHARACTERS = 100_000
SAMPLE_CHARACTERS = 3_000_000


@dataclass
class Block:
    """Neighbouring pairs of one corpus."""

    sources: list[str] = field(default_factory=list)
    targets: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    unrepaired: dict[int, tuple[str, str]] = field(default_factory=dict)  # by row, as the file has them
    characters: int = 0

    def __len__(self) -> int:
        return len(self.lines)

    @property
    def is_full(self) -> bool:
        return len(self) >= BLOCK_PAIRS or self.characters >= BLOCK_CHARACTERS

    def add(self, source: str, target: str, line: int) -> None:
        self.sources.append(source)
        self.targets.append(target)
        self.lines.append(line)
        self.characters += len(source) + len(target)

    def swap(self, rows: NDArray[np.bool_]) -> None:
        for row in np.flatnonzero(rows).tolist():
            self.unrepaired.setdefault(row, (self.sources[row], self.targets[row]))
            self.sources[row], self.targets[row] = self.targets[row], self.sources[row]

    def lengths(self) -> NDArray[np.float32]:
        """Returns [pairs, 2], halfway between characters and bytes, so that a Chinese character counts as two."""
        sides = self.sources, self.targets
        return np.array([[(len(text) + len(text.encode())) // 2 for text in side] for side in sides], np.float32).T


class Spool:
    """Blocks in a temporary file. Each reading gives fresh copies."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._starts: list[int] = []
        self._characters = 0

    def add(self, block: Block) -> None:
        self._starts.append(self._file.tell())
        self._characters += block.characters
        pickle.dump(block, self._file)

    def __iter__(self) -> Iterator[Block]:
        return map(self._read, self._starts)

    def sample(self) -> list[Block]:
        """Returns evenly spread blocks, to learn from."""
        count = int(len(self._starts) * SAMPLE_CHARACTERS / max(self._characters, SAMPLE_CHARACTERS)) or 1
        return [self._read(self._starts[place * len(self._starts) // count]) for place in range(count)]

    def _read(self, start: int) -> Block:
        self._file.seek(start)
        return pickle.load(self._file)
