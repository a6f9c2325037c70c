"""Subword sampling: another spelling of the same text, in more and shorter subwords.

Unlike BPE-dropout, it works on ids, and the caller says how many subwords are added. So batches can be cut to size
before any pair is read.
"""

from collections.abc import Sequence
from random import Random

from sentencepiece import SentencePieceProcessor

from .codec import Codec
from .placeholders import PLACEHOLDERS
from .tokenizers import ByteBPE, SentencePiece, SubwordNMT

GOES_ON = "@@"  # subword-nmt's mark on every subword of a word but the last


class Splitter:
    """Knows each way to write a subword of a vocabulary as two others."""

    def __init__(self, codec: Codec) -> None:
        ids = _ids_by_spelling(codec)
        mark = GOES_ON if isinstance(codec.tokenizer, SubwordNMT) else ""
        self.halves: list[list[tuple[int, int]]] = [[] for _ in range(len(codec.dictionary))]
        for spelling, index in ids.items():
            cuts = ((spelling[:at] + mark, spelling[at:]) for at in range(1, len(spelling.removesuffix(mark))))
            self.halves[index] = [(ids[left], ids[right]) for left, right in cuts if left in ids and right in ids]
        self.ways = list(map(len, self.halves))

    def split(self, ids: Sequence[int], count: int, random: Random) -> list[int]:
        """Makes `count` splits, or as many as there are. Each is drawn evenly from all that the sentence then has."""
        ids, ways = list(ids), [self.ways[index] for index in ids]
        for _ in range(count):
            if not any(ways):
                break
            (place,) = random.choices(range(len(ids)), ways)
            left, right = random.choice(self.halves[ids[place]])
            ids[place : place + 1] = left, right
            ways[place : place + 1] = self.ways[left], self.ways[right]
        return ids


def _ids_by_spelling(codec: Codec) -> dict[str, int]:
    """Gives the dictionary's ids of the subwords that stand for their own spelling, as `<s>` and `<0x41>` do not."""
    tokenizer, dictionary = codec.tokenizer, codec.dictionary
    spellings = dict(enumerate(tokenizer.symbols))
    if isinstance(tokenizer, ByteBPE):
        spellings = {own: tokenizer.bpe.id_to_token(own) for own in spellings}
    elif isinstance(tokenizer, SentencePiece):
        pieces = tokenizer.processor
        spellings = {own: text for own, text in spellings.items() if not _is_special(pieces, own)}
    ids = {text: dictionary.index(tokenizer.symbols[own]) for own, text in spellings.items()}
    return {text: index for text, index in ids.items() if index >= dictionary.nspecial and text not in PLACEHOLDERS}


def _is_special(pieces: SentencePieceProcessor, index: int) -> bool:
    kinds = pieces.is_control, pieces.is_byte, pieces.is_unknown, pieces.is_unused
    return any(is_of_kind(index) for is_of_kind in kinds)
