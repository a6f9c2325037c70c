"""The options of `gtrans prepare`."""

import os
from dataclasses import dataclass

from ..options import COUNT, SWITCH, Options, flag, number, one_of, text, whole
from ..text.subwords import Normalization

VOCAB_SIZE = 8000

_SIZE = whole("a whole number from 5 to 10,000,000", lambda size: 5 <= size <= 10**7)
_COVERAGE = number("a number from 0.98 to 1", lambda share: 0.98 <= share <= 1)
_THREADS = whole("a whole number from 1 to 1,024", lambda threads: 1 <= threads <= 1024)


@dataclass
class PrepareOptions(Options):
    """How a vocabulary is learned and text is written with it. Those marked `learns` shape only a new vocabulary."""

    columns: str | None = flag(None, text("A,B"), "a table's source and target columns, by name or by number from 1")
    vocab_size: int | None = flag(None, _SIZE, f"subwords or words (default: {VOCAB_SIZE})", learns=True)
    characters: bool = flag(False, SWITCH, "each character is a token", learns=True)
    words: bool = flag(False, SWITCH, "each of the commonest words is a token, and the others are unknown", learns=True)
    character_coverage: float | None = flag(
        None,
        _COVERAGE,
        "the share of the text whose characters get a subword (default: 1; 0.9995 suits Chinese)",
        learns=True,
    )
    normalization: Normalization | None = flag(
        None,
        one_of("nfc", "nfkc"),
        "nfc keeps text as written; nfkc folds 10⁶ to 106 (default: nfc, or what --destdir already has)",
        learns=True,
    )
    placeholders: bool = flag(False, SWITCH, "add pairs that teach where links, tags and glossary terms go")
    keep_overlap: bool = flag(
        False, SWITCH, "train on pairs that share a sentence with the validation or test text, as published set-ups do"
    )
    overwrite: bool = flag(False, SWITCH, "replace the data that was prepared in --destdir from another corpus")
    max_length: int = flag(1024, COUNT, "drop pairs with more tokens on a side (default: 1024)")
    workers: int = flag(min(os.cpu_count() or 1, 1024), _THREADS, "the threads to use (default: all cores)")

    @property
    def unit(self) -> str:
        return "character" if self.characters else "word" if self.words else "subword"
