"""A fairseq dictionary's file, read without fairseq."""

import re
from collections.abc import Sequence
from pathlib import Path

from .lines import read_exact_lines

SPECIAL = ("<s>", "<pad>", "</s>", "<unk>")
PAD, EOS, UNK = 1, 2, 3
ADDED = re.compile(r"madeupword\d+|__\w+__")  # fairseq's filler words and language tags


class Symbols:
    """As much of fairseq's `Dictionary` as a `Codec` needs to encode and decode."""

    def __init__(self, path: Path) -> None:
        lines = (line.removesuffix("\n").removesuffix(" #fairseq:overwrite") for line in read_exact_lines(path))
        rows = [line.rpartition(" ") for line in lines]
        self.symbols = [*SPECIAL, *(symbol for symbol, _, _ in rows)]
        self.count = [1] * len(SPECIAL) + [int(count) for _, _, count in rows]
        self.indices = {symbol: index for index, symbol in enumerate(self.symbols)}

    def index(self, symbol: str) -> int:
        return self.indices.get(symbol, UNK)

    def eos(self) -> int:
        return EOS

    def unk(self) -> int:
        return UNK


def are_characters(symbols: Sequence[str]) -> bool:
    return all(len(symbol) == 1 or ADDED.fullmatch(symbol) for symbol in symbols[len(SPECIAL) :])
