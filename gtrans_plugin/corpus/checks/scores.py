"""Finds the pairs whose source does not help a trained model to predict their target."""

from collections.abc import Callable, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from .corpus import CheckedCorpora, Progress
from .findings import DROPPED, Finding, has, mark

BATCH_PAIRS = 2000
LEAST_TYPICAL_GAIN = 1  # in nats a token; a model that gains less does not understand this text
LOW_SHARE = 0.2  # of the typical gain

# Takes targets and their sources, and gives each target's log-probability a token, or NaN if it is too long.
ScorePairs = Callable[[Sequence[str], Sequence[str]], Sequence[float]]


def score_gains(checked: CheckedCorpora, score: ScorePairs, progress: Progress) -> NDArray[np.float32]:
    """Returns how much likelier each target is after its own source than after another's, in nats a token.

    The probability alone would be low for every sentence with rare words. Pairs that are dropped already get NaN.
    """
    gains = np.full(len(checked.findings), np.nan, np.float32)
    is_left = ~has(checked.findings, DROPPED)
    pairs = (pair for pair, wanted in zip(checked.pairs(), is_left, strict=True) if wanted)
    for rows in np.array_split(np.flatnonzero(is_left), 1 + is_left.sum() // BATCH_PAIRS):
        sources, targets, *_ = zip(*islice(pairs, len(rows)), strict=True) if len(rows) else ((), ())
        others = sources[len(rows) // 2 :] + sources[: len(rows) // 2]
        with np.errstate(invalid="ignore"):  # a target may be impossible after either source
            gains[rows] = np.subtract(score(targets, sources), score(targets, others))
        progress(len(rows))
    return gains


def mark_low_scores(checked: CheckedCorpora, gains: NDArray[np.float32]) -> bool:
    """Returns whether the model understands enough of the text to judge it. If not, nothing is marked."""
    scored = gains[np.isfinite(gains)]
    typical = np.median(scored) if len(scored) else 0
    if typical >= LEAST_TYPICAL_GAIN:
        mark(checked.findings, gains < LOW_SHARE * typical, Finding.LOW_SCORE)
    return bool(typical >= LEAST_TYPICAL_GAIN)
