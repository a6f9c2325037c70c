"""Turns many sentences at once into hashed pieces, in any script and with no loop over their words."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import regex
from numpy.typing import NDArray

from ...text.words import UNSPACED

BITS = 18
KINDS = 2**BITS  # of pieces
MOST_CHARACTERS = 600  # of a sentence
STEM = 5  # the letters that stand for a word, so that its inflected forms count together

_SPACE, _LETTER, _SINGLE = range(3)
_MIXER = np.uint32(2654435761)


class Pieces(NamedTuple):
    """Each piece's sentence, in rising order, and its kind."""

    rows: NDArray[np.intp]
    kinds: NDArray[np.intp]
    sentences: int

    def sums(self, values: NDArray[np.generic]) -> NDArray[np.float64]:
        """Adds up a value for each piece, by sentence."""
        return np.bincount(self.rows, values, self.sentences).astype(np.float64)

    def sizes(self) -> NDArray[np.intp]:
        return np.bincount(self.rows, minlength=self.sentences)

    def counts(self, chosen: NDArray[np.bool_]) -> NDArray[np.intp]:
        """Counts each kind in the chosen sentences."""
        return np.bincount(self.kinds[chosen[self.rows]], minlength=KINDS)


def byte_grams(sentences: Sequence[str]) -> Pieces:
    """Returns every four neighbouring bytes, which show a language's spelling."""
    data = np.frombuffer(_joined(sentences).encode(), np.uint8)
    rows = np.cumsum(data == ord("\n"))
    grams = np.ndarray(len(data) - 3, "<u4", data, strides=(1,))
    inside = (rows[:-3] == rows[3:]) & (data[:-3] != ord("\n"))
    return Pieces(rows[:-3][inside], _kinds(grams[inside]), len(sentences))


def word_stems(sentences: Sequence[str]) -> Pieces:
    """Returns each sentence's distinct stems. A punctuation mark, or a character of an unspaced script, is one."""
    points = np.frombuffer((_joined(sentences) + " " * STEM).encode("utf-32-le"), np.uint32)
    classes = _character_classes().take(points, mode="clip")
    is_letter = classes == _LETTER
    starts = np.flatnonzero((classes == _SINGLE) | (is_letter & ~np.roll(is_letter, 1)))
    stems, goes_on = points[starts], is_letter[starts]
    for step in range(1, STEM):
        goes_on &= is_letter[starts + step]
        stems = np.where(goes_on, stems * _MIXER + points[starts + step], stems)
    rows = np.cumsum(points == ord("\n"))[starts]
    keys = np.sort(rows << BITS | _kinds(stems))
    keys = keys[np.diff(keys, prepend=-1) > 0]
    return Pieces(keys >> BITS, keys & (KINDS - 1), len(sentences))


def _joined(sentences: Sequence[str]) -> str:
    return " " + " \n ".join([sentence[:MOST_CHARACTERS] for sentence in sentences]).lower() + " \n "


def _kinds(values: NDArray[np.uint32]) -> NDArray[np.intp]:
    mixed = values * _MIXER
    return ((mixed ^ mixed >> 15) * _MIXER >> (32 - BITS)).astype(np.intp)


@cache
def _character_classes() -> NDArray[np.uint8]:
    characters = "".join(map(chr, range(2**16)))
    classes = np.full(len(characters), _SINGLE, np.uint8)
    for kind, pattern in ((_LETTER, rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{UNSPACED}]]+"), (_SPACE, r"\s+")):
        for found in regex.finditer(pattern, characters, regex.V1):
            classes[found.start() : found.end()] = kind
    return classes
