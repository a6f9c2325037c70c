"""Chooses validation and test pairs that share no sentence with training or with each other."""

import numpy as np
from numpy.typing import NDArray

from .seen import Hashes, is_among

MAX_HELD_OUT_PAIRS = 1000
HELD_OUT_SHARE = 0.04
# Holding a pair out costs training every pair that shares a sentence with it. Up to this many is no reason to pass
# it over: sentences with one translation alone are longer than most, and would make an unfair test.
FEW_RELATIVES = 3


def choose_held_out(sentences: Hashes, pairs: Hashes, sets: int) -> list[int]:
    """Returns the places of the pairs for so many held-out sets, with no sentence twice.

    `sentences` is [pairs, 2]. The order of the hashes in `pairs` is a shuffle that the corpus's order does not change.
    """
    count = sets * max(1, min(MAX_HELD_OUT_PAIRS, round(HELD_OUT_SHARE * len(pairs))))
    relatives = _occurrences(sentences[:, 0]) + _occurrences(sentences[:, 1]) - 2
    used: set[int] = set()
    chosen: list[int] = []
    affordable = len(pairs) // 2  # half of the corpus always stays for training
    for place in np.lexsort((pairs, np.maximum(relatives, FEW_RELATIVES))):
        if len(chosen) == count:
            break
        cost = 1 + int(relatives[place])
        if cost <= affordable and used.isdisjoint(both := sentences[place].tolist()):
            used.update(both)
            chosen.append(int(place))
            affordable -= cost
    return chosen


def shares_sentence(sentences: Hashes, others: Hashes) -> NDArray[np.bool_]:
    """Tells for each pair of `sentences` whether either side is anywhere in `others`."""
    return np.asarray(is_among(sentences, np.unique(others)).any(axis=1))


def _occurrences(hashes: Hashes) -> NDArray[np.intp]:
    _, kinds, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return counts[kinds]
