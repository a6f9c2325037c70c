"""Finds the pairs that would harm training. Only hashes and lengths are kept, so any corpus fits in memory."""

from array import array
from enum import IntEnum
from hashlib import blake2b

import numpy as np
from numpy.typing import NDArray

from .seen import sentence_hashes

MAX_LENGTH_RATIO = 3
LENGTH_SLACK = 10  # characters added to both sides, as the ratio of two short sentences says little


class Fault(IntEnum):
    """Why a pair is dropped."""

    NONE = 0
    EMPTY = 1
    UNTRANSLATED = 2
    DUPLICATE = 3
    LENGTH_RATIO = 4
    SHARES_HELD_OUT_SENTENCE = 5

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", " ").replace("held out", "held-out")


class Fingerprints:
    """What cleaning and splitting must know of each pair, in 32 bytes."""

    def __init__(self) -> None:
        self._sentences, self._pairs, self._lengths = bytearray(), bytearray(), array("I")

    def add(self, source: str, target: str) -> None:
        source_bytes, target_bytes = source.encode(), target.encode()
        self._sentences += sentence_hashes((source, target)).tobytes()
        self._pairs += blake2b(source_bytes + b"\t" + target_bytes, digest_size=8).digest()
        # Between characters and bytes: a Chinese character counts as two letters.
        self._lengths.extend(((len(source) + len(source_bytes)) // 2, (len(target) + len(target_bytes)) // 2))

    @property
    def sentences(self) -> NDArray[np.uint64]:
        """(pairs, 2): the `sentence_hash` of each side."""
        return np.frombuffer(self._sentences, "<u8").reshape(-1, 2)

    @property
    def pairs(self) -> NDArray[np.uint64]:
        """(pairs,): a hash of the exact text."""
        return np.frombuffer(self._pairs, "<u8")

    @property
    def lengths(self) -> NDArray[np.uintc]:
        """(pairs, 2)"""
        return np.frombuffer(self._lengths, np.uintc).reshape(-1, 2)


def find_faults(corpus: Fingerprints) -> NDArray[np.uint8]:
    """Each pair's `Fault`. Of equal pairs, the first is kept."""
    faults = np.full(len(corpus.pairs), Fault.DUPLICATE, np.uint8)
    faults[np.unique(corpus.pairs, return_index=True)[1]] = Fault.NONE
    faults[corpus.sentences[:, 0] == corpus.sentences[:, 1]] = Fault.UNTRANSLATED
    faults[(corpus.lengths == 0).any(axis=1)] = Fault.EMPTY
    rest = np.flatnonzero(faults == Fault.NONE)
    if len(rest):
        faults[rest[_has_absurd_ratio(corpus.lengths[rest])]] = Fault.LENGTH_RATIO
    return faults


def _has_absurd_ratio(lengths: NDArray[np.uintc]) -> NDArray[np.bool_]:
    """Lengths are first scaled by the corpus's median ratio, so that no script counts as too short."""
    source, target = lengths.T.astype(np.float32)
    scale = np.sqrt(np.median(target / source))
    ratio = (target / scale + LENGTH_SLACK) / (source * scale + LENGTH_SLACK)
    return (ratio > MAX_LENGTH_RATIO) | (ratio < 1 / MAX_LENGTH_RATIO)
