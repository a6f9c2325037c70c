"""Keeps the sentences of given validation and test sets out of the text that `prepare` writes for training."""

from collections.abc import Iterator, Mapping
from itertools import compress

import numpy as np

from .run_ons import RunOns
from .seen import Hashes, Seen, Sentences, sentence_hashes
from .sources import Languages, Source, Splits


class Overlap:
    """Finds the training rows that share a sentence with any held-out set, of their own language pair or another."""

    def __init__(self, sources: Mapping[Languages, Splits], keep: bool) -> None:
        named = [(split, source) for splits in sources.values() for split in splits for source in splits[split]]
        given = {source for split, source in named if split != "train"}
        run_ons = RunOns(text for source in given for row in source.rows() for text in row)
        self._sentences, runs_on = {}, {}
        for source in {source for _, source in named}:
            runs_on[source] = bytearray()
            self._sentences[source] = Sentences.of(_noting(source, run_ons, runs_on[source]), len(source.languages))
        self._keep = keep
        held_out = [self._sentences[source].hashes() for source in given]
        known = np.setdiff1d(np.concatenate([_EMPTY, *held_out]), _EMPTY)
        self._is_shared = {
            source: self._sentences[source].among(known) | np.frombuffer(runs_on[source], np.bool_)
            for split, source in named
            if split == "train"
        }

    def count_shared(self, sources: list[Source]) -> int:
        return sum(int(self._is_shared[source].sum()) for source in sources)

    def count_seen(self, sources: list[Source], seen: Seen) -> int:
        """Counts the held-out rows with a sentence that an earlier model was trained on."""
        return sum(int(self._sentences[source].where(seen.holds).sum()) for source in sources)

    def leaves_nothing(self, sources: list[Source]) -> bool:
        return not any((self._trained_on(source).whole != _EMPTY).all(axis=1).any() for source in sources)

    def training_rows(self, source: Source) -> Iterator[tuple[str, ...]]:
        return source.rows() if self._keep else compress(source.rows(), (~self._is_shared[source]).tobytes())

    def given_sentences(self) -> Hashes:
        """Returns those of every split, sorted, with the ones that are left out of training."""
        return np.unique(np.concatenate([sentences.hashes() for sentences in self._sentences.values()]))

    def training_sentences(self) -> Hashes:
        hashes = np.concatenate([self._trained_on(source).hashes() for source in self._is_shared])
        return hashes[hashes != _EMPTY]

    def _trained_on(self, source: Source) -> Sentences:
        return self._sentences[source] if self._keep else self._sentences[source][~self._is_shared[source]]


_EMPTY = sentence_hashes([""])


def _noting(source: Source, run_ons: RunOns, found: bytearray) -> Iterator[tuple[str, ...]]:
    for row in source.rows():
        found.append(run_ons.holds(row))
        yield row
