"""Finds stretches in which a source's translation stands on another line.

Lengths (Gale and Church 1993) and copied words give a first alignment in any language. It teaches which words
translate each other, and the two together give the second, as in Moore (2002).
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from .features import Pieces, word_stems
from .lexicon import learn_lexicons
from .spool import Block

OFFSETS = (0, 1, -1, 2, -2, 3, -3)  # where a source's translation may stand, in pairs after it
UNRELATED = len(OFFSETS)  # the state of a stretch that fits at none of them
LEAST_CORRELATED = 200  # pairs
MOST_MEETINGS = 10_000_000  # of a source's and a target's stem, in the sample that is learned from

# All in nats.
MOST_EVIDENCE = 6  # of one pair, so that it makes no stretch by itself
CHANGE_COST = 9  # of beginning or ending a stretch
SHIFT_COST, UNRELATED_COST = 0.1, 0.7  # for each pair, so that weak evidence never adds up to a finding

Floats = NDArray[np.float64]


class Aligner:
    """Learns from a sample of a corpus how its sentences and their translations are alike."""

    def __init__(self, sample: Sequence[Block]) -> None:
        stems = list(map(_stems, sample))
        stride = 1 + sum(int(sources.sizes() @ targets.sizes()) for sources, targets in stems) // MOST_MEETINGS
        lengths, stems = [block.lengths() for block in sample[::stride]], stems[::stride]
        self._learn_lengths(lengths)
        self._lexicons = learn_lexicons(stems)
        clues = list(map(self._clues, lengths, stems))
        by_chance = np.mean([np.median(block[:, :, 1] + block[:, :, 2], axis=1).mean() for block in clues])
        self._weights = np.array([1, 0.25, 0.25, -0.25 * by_chance])
        # A doubtful stretch is readily left out here, since that costs only some examples.
        states = [best_states(self._weigh(block), 2 * SHIFT_COST) for block in clues]
        self._lexicons = learn_lexicons(stems, list(map(_partners, states)))
        self._weights = _fit(np.concatenate(list(map(self._clues, lengths, stems))), np.concatenate(states))

    def evidence(self, block: Block, lengths: NDArray[np.float32]) -> Floats:
        """Returns [pairs, offsets]: the logarithm of the odds that the target at each offset is the translation."""
        evidence = self._weigh(self._clues(lengths, _stems(block)))
        # Many free translations of one sentence are one witness, not many, for an unrelated stretch.
        is_repeat = np.array([False, *(first == second for first, second in pairwise(block.sources))])
        return evidence - np.minimum(evidence.max(axis=1, keepdims=True), 0) * is_repeat[:, None]

    def _weigh(self, clues: Floats) -> Floats:
        return np.clip(clues @ self._weights, -MOST_EVIDENCE, MOST_EVIDENCE)

    def _learn_lengths(self, blocks: Sequence[NDArray[np.float32]]) -> None:
        totals = np.concatenate(blocks).sum(axis=0, dtype=np.float64) + 1
        self._scales = np.sqrt(totals[::-1] / totals)
        differences = np.concatenate([self._differences(lengths) for lengths in blocks])
        # The typical difference of a translation is that of the best offset, in the better parts of the corpus.
        parts = np.array_split(differences, max(1, len(differences) // 100))
        typical = np.sort([np.median(part, axis=0) for part in parts], axis=1) + 0.05
        self._close, self._far = np.quantile(typical[:, 0], 0.1), np.median(typical[:, -2])

    def _differences(self, lengths: NDArray[np.float32]) -> Floats:
        source, target = (lengths * self._scales).T
        targets = _at_offsets(target)
        return np.abs(targets - source[:, None]) / np.sqrt(targets + source[:, None] + 1)

    def _clues(self, lengths: NDArray[np.float32], stems: tuple[Pieces, Pieces]) -> Floats:
        """Returns [pairs, offsets, 4]: what the lengths, the source's words and the target's words say, and a 1."""
        differences = self._differences(lengths)
        by_length = _log_density(differences, self._close) - _log_density(differences, self._far)
        forward = self._lexicons[0].evidence(*stems, OFFSETS)
        backward = self._lexicons[1].evidence(*stems[::-1], [-offset for offset in OFFSETS])
        backward = np.stack([np.roll(backward[:, state], -offset) for state, offset in enumerate(OFFSETS)], axis=1)
        clues = np.stack([by_length, _damped(forward), _damped(backward), np.ones_like(by_length)], axis=2)
        rows = np.arange(len(lengths))[:, None] + OFFSETS
        has_text = (lengths[:, :1] > 0) & (_at_offsets(lengths[:, 1]) > 0) & (rows >= 0) & (rows < len(lengths))
        return clues * has_text[:, :, None]


def best_states(evidence: NDArray[np.floating], unrelated_cost: float = UNRELATED_COST) -> NDArray[np.uint8]:
    """Returns each pair's place in `OFFSETS`, or `UNRELATED`, on the likeliest path through them (Viterbi's)."""
    costs = np.array([0, *[SHIFT_COST] * (UNRELATED - 1), unrelated_cost])
    scores = [0.0] + [-CHANGE_COST] * UNRELATED
    leaders, stays = bytearray(), bytearray()
    for start in range(0, len(evidence), 10_000):
        for row in (np.pad(evidence[start : start + 10_000], ((0, 0), (0, 1))) - costs).tolist():
            best = max(scores)
            floor = best - CHANGE_COST
            leaders.append(scores.index(best))
            stays.extend([score >= floor for score in scores])
            scores = [gain + (score if score >= floor else floor) for score, gain in zip(scores, row, strict=True)]
    state, path = scores.index(max(scores)), bytearray(len(leaders))
    for place in reversed(range(len(leaders))):
        path[place] = state
        if not stays[place * len(scores) + state]:
            state = leaders[place]
    return np.frombuffer(path, np.uint8)


def overall_offset(lengths: NDArray[np.float32]) -> int | None:
    """Returns the offset at which the lengths of a whole corpus agree, however far it is.

    It is None if they agree at no offset, and 0 if they cannot tell, as those of words or of a sorted corpus cannot.
    """
    count = len(lengths) - 1
    if count < LEAST_CORRELATED:
        return 0
    steps = np.diff(np.log1p(lengths), axis=0)
    source, target = steps.T
    products = np.fft.irfft(np.fft.rfft(source, 2 * count).conj() * np.fft.rfft(target, 2 * count))
    correlations = products / (np.linalg.norm(source) * np.linalg.norm(target) + 1)
    best = int(correlations.argmax())
    if correlations[best] > max(0.3, 7 / count**0.5, 3 * correlations[0]):
        return best if best < count else best - 2 * count
    can_tell = np.median(lengths, axis=0).min() >= 20 and np.median(np.abs(steps), axis=0).min() > 0.15
    return None if can_tell and correlations[0] < 0.15 else 0


def _stems(block: Block) -> tuple[Pieces, Pieces]:
    return word_stems(block.sources), word_stems(block.targets)


def _at_offsets(values: NDArray[np.floating]) -> Floats:
    return np.stack([np.roll(values, -offset) for offset in OFFSETS], axis=1)


def _log_density(differences: Floats, scale: float) -> Floats:
    """Student's t with two degrees of freedom, as free translations make long tails."""
    return -np.log(scale) - 1.5 * np.log1p((differences / scale) ** 2 / 3)


def _damped(evidence: Floats) -> Floats:
    """A sentence's words are not independent witnesses."""
    return 4 * np.arcsinh(evidence / 4)


def _partners(states: NDArray[np.uint8]) -> NDArray[np.intp]:
    rows = np.arange(len(states)) + np.array([*OFFSETS, 0])[states]
    return np.where((states != UNRELATED) & (rows >= 0) & (rows < len(states)), rows, -1)


def _fit(clues: Floats, states: NDArray[np.uint8]) -> Floats:
    """Returns the clues' weights, by a logistic regression of the first alignment's pairs against their neighbours."""
    rows = np.flatnonzero(states != UNRELATED)
    others = (states[rows] + 1 + rows % (UNRELATED - 1)) % UNRELATED
    examples = np.concatenate([clues[rows, states[rows]], -clues[rows, others]])
    weights, ridge = np.zeros(clues.shape[2]), 5 * np.eye(clues.shape[2])
    for _ in range(10):  # Newton's steps
        errors = 1 / (1 + np.exp(np.clip(examples @ weights, -30, 30)))
        curvature = (examples.T * errors * (1 - errors)) @ examples + ridge
        weights += np.linalg.solve(curvature, errors @ examples - ridge @ weights)
    return weights
