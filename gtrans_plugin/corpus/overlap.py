"""Keeps the sentences of given validation and test sets out of the text that `prepare` writes for training."""

from collections.abc import Iterator, Mapping
from itertools import chain, compress

import numpy as np

from .seen import Hashes, Seen, is_among, sentence_hashes
from .sources import Languages, Source, Splits


class Overlap:
    """Finds the training rows that share a sentence with any held-out set, of their own language pair or another."""

    def __init__(self, sources: Mapping[Languages, Splits], keep: bool) -> None:
        named = [(split, source) for splits in sources.values() for split in splits for source in splits[split]]
        self._hashes = {source: _hashes(source) for source in {source for _, source in named}}
        self._keep = keep
        held_out = [self._hashes[source].ravel() for split, source in named if split != "train"]
        known = np.setdiff1d(np.concatenate([_EMPTY, *held_out]), _EMPTY)
        self._is_shared = {
            source: is_among(self._hashes[source], known).any(axis=1) for split, source in named if split == "train"
        }

    def count_shared(self, sources: list[Source]) -> int:
        return sum(int(self._is_shared[source].sum()) for source in sources)

    def count_seen(self, sources: list[Source], seen: Seen) -> int:
        """Counts the held-out rows with a sentence that an earlier model was trained on."""
        return sum(int(seen.holds(self._hashes[source]).any(axis=1).sum()) for source in sources)

    def leaves_nothing(self, sources: list[Source]) -> bool:
        return not any((self._training_hashes(source) != _EMPTY).all(axis=1).any() for source in sources)

    def training_rows(self, source: Source) -> Iterator[tuple[str, ...]]:
        return source.rows() if self._keep else compress(source.rows(), (~self._is_shared[source]).tobytes())

    def training_sentences(self) -> Hashes:
        hashes = np.concatenate([self._training_hashes(source).ravel() for source in self._is_shared])
        return hashes[hashes != _EMPTY]

    def _training_hashes(self, source: Source) -> Hashes:
        return self._hashes[source] if self._keep else self._hashes[source][~self._is_shared[source]]


_EMPTY = sentence_hashes([""])


def _hashes(source: Source) -> Hashes:
    """[rows, languages]"""
    return sentence_hashes(chain.from_iterable(source.rows())).reshape(-1, len(source.languages))
