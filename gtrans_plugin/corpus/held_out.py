"""Chooses validation and test pairs that share no sentence with training or with each other."""

import numpy as np
from numpy.typing import NDArray

from .seen import Hashes, Rows, Sentences

MAX_HELD_OUT_PAIRS = 1000
HELD_OUT_SHARE = 0.04
# Holding a pair out costs training every pair that shares a sentence with it. Up to this many is no reason to pass
# it over: sentences with one translation alone are longer than most, and would make an unfair test.
FEW_RELATIVES = 3


def choose_held_out(sentences: Sentences, pairs: Hashes, sets: int, allowed: Rows) -> list[int]:
    """Returns the places of `allowed` pairs for so many held-out sets, with no sentence twice.

    The order of the hashes in `pairs` is a shuffle that the corpus's order does not change.
    """
    count = sets * max(1, min(MAX_HELD_OUT_PAIRS, round(HELD_OUT_SHARE * len(pairs))))
    whole, inner, owners = sentences.whole, sentences.inner, sentences.owners
    relatives = _occurrences(whole[:, 0]) + _occurrences(whole[:, 1]) - 2
    if len(inner):
        every, within = np.sort(sentences.hashes()), np.sort(inner)
        relatives += _counts(whole, within).sum(axis=1)
        np.add.at(relatives, owners, _counts(inner, every) - 1)
    starts = np.searchsorted(owners, np.arange(len(pairs) + 1))
    used: set[int] = set()
    chosen: list[int] = []
    affordable = len(pairs) // 2  # half of the corpus always stays for training
    order = np.lexsort((pairs, np.maximum(relatives, FEW_RELATIVES)))
    for place in order[allowed[order]]:
        if len(chosen) == count:
            break
        cost = 1 + int(relatives[place])
        own = [*whole[place].tolist(), *inner[starts[place] : starts[place + 1]].tolist()]
        if cost <= affordable and used.isdisjoint(own):
            used.update(own)
            chosen.append(int(place))
            affordable -= cost
    return chosen


def _counts(hashes: Hashes, ordered: Hashes) -> NDArray[np.intp]:
    return np.searchsorted(ordered, hashes, "right") - np.searchsorted(ordered, hashes)


def _occurrences(hashes: Hashes) -> NDArray[np.intp]:
    _, kinds, counts = np.unique(hashes, return_inverse=True, return_counts=True)
    return counts[kinds]
