"""Which words come together in a corpus's pairs, as evidence that two sentences translate each other."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .features import BITS, KINDS, Pieces

SLOTS = 4096  # of the table that holds one sentence's stems
LEAST_MEETINGS = 3
COPY_CHANCE = 0.3  # that a stem with no known translation, such as a name or a number, stands in the other sentence too


class Lexicon:
    """Holds one translation for each stem of one side, and what its presence or absence says, in nats."""

    def __init__(self, other_counts: NDArray[np.intp], sentences: int) -> None:
        """Starts with each stem as its own translation. `other_counts` are the other side's sentences with each."""
        self._by_chance = np.minimum((other_counts + 1) / (sentences + 2) + 20 / SLOTS, 0.99)
        self._translations = np.arange(KINDS)
        self._present = np.log(np.maximum(COPY_CHANCE / self._by_chance, 1))
        self._absent = np.zeros(KINDS)

    def learn(
        self, stems: NDArray[np.intp], others: NDArray[np.intp], dice: NDArray[np.float64], chances: NDArray[np.float64]
    ) -> None:
        """Takes each stem's closest partner. `chances` are those of finding the partner where the stem is."""
        order = np.lexsort((-dice, stems))
        best = order[np.diff(stems[order], prepend=-1) > 0]
        best = best[chances[best] > self._by_chance[others[best]]]
        stems, chances, by_chance = stems[best], chances[best], self._by_chance[others[best]]
        self._translations[stems] = others[best]
        self._present[stems] = np.log(chances / by_chance)
        self._absent[stems] = np.log((1 - chances) / (1 - by_chance))

    def evidence(self, own: Pieces, other: Pieces, offsets: Sequence[int]) -> NDArray[np.float64]:
        """Returns [sentences, offsets]: the evidence that sentence i is translated by the other side's i + offset."""
        table = np.zeros(other.sentences * SLOTS, np.bool_)
        table[other.rows * SLOTS + other.kinds % SLOTS] = True
        places = own.rows * SLOTS + self._translations[own.kinds] % SLOTS
        present, absent = self._present[own.kinds], self._absent[own.kinds]
        found = (table.take(places + offset * SLOTS, mode="wrap") for offset in offsets)
        return np.stack([own.sums(np.where(is_there, present, absent)) for is_there in found], axis=1)


def meetings(sources: Pieces, targets: Pieces, partners: NDArray[np.intp]) -> NDArray[np.intp]:
    """Returns a number for every source stem with every stem of its sentence's partner. -1 stands for no partner."""
    sizes = targets.sizes()
    partner = partners[sources.rows]
    repeats = np.where(partner < 0, 0, sizes[partner])
    firsts = (np.cumsum(sizes) - sizes)[partner] - (np.cumsum(repeats) - repeats)
    return (
        np.repeat(sources.kinds << BITS, repeats) | targets.kinds[np.repeat(firsts, repeats) + np.arange(repeats.sum())]
    )


def learn_lexicons(
    blocks: Sequence[tuple[Pieces, Pieces]], partners: Sequence[NDArray[np.intp]] | None = None
) -> tuple[Lexicon, Lexicon]:
    """Returns the sources' and the targets' lexicon. Without each source's partner, they know only copied words."""
    source_counts, target_counts = (
        np.bincount(np.concatenate([pieces.kinds for pieces in side]), minlength=KINDS)
        for side in zip(*blocks, strict=True)
    )
    sentences = sum(sources.sentences for sources, _ in blocks)
    forward, backward = Lexicon(target_counts, sentences), Lexicon(source_counts, sentences)
    if partners is not None:
        met = np.concatenate([meetings(*block, rows) for block, rows in zip(blocks, partners, strict=True)])
        links, counts = np.unique(met, return_counts=True)
        links, counts = links[counts >= LEAST_MEETINGS], counts[counts >= LEAST_MEETINGS]
        source, target = links >> BITS, links & (KINDS - 1)
        dice = counts / (source_counts[source] + target_counts[target])
        # One meeting is taken off, as the pair that is judged may have been one of them.
        forward.learn(source, target, dice, np.minimum((counts - 1) / (source_counts[source] + 1), 0.95))
        backward.learn(target, source, dice, np.minimum((counts - 1) / (target_counts[target] + 1), 0.95))
    return forward, backward
