"""Tests of the difference between two systems' scores.

A system's scores are an array [1 + resamples, runs]. The first row is on the whole test set, and each other row is on
one resample of its sentences, which is the same for every run of every system.
"""

import math

import numpy as np

INTEGRATION_STEPS = 20_000


def p_value(first: np.ndarray, other: np.ndarray) -> float | None:
    """Returns None if only one of the systems has several runs, since nothing then shows how the other's would vary."""
    has_several = [scores.shape[1] > 1 for scores in (first, other)]
    if all(has_several):
        return _over_seeds_and_sentences(first, other)
    return None if any(has_several) else _over_sentences(first[:, 0], other[:, 0])


def _over_sentences(first: np.ndarray, other: np.ndarray) -> float:
    """This is sacreBLEU's paired bootstrap."""
    differences = np.abs(other - first)
    real, resampled = differences[0], differences[1:]
    if real == 0:  # equal systems do not differ
        return 1.0
    return float(((resampled - resampled.mean() > real).sum() + 1) / (len(resampled) + 1))


def _over_seeds_and_sentences(first: np.ndarray, other: np.ndarray) -> float:
    """This is Welch's t-test over the runs, with the variance that the choice of sentences adds to the difference.

    The spread of a system's runs already holds each run's own luck with these sentences. So that is taken out of the
    resamples' variance, which leaves what more runs would not average away.
    """
    differences = other.mean(axis=1) - first.mean(axis=1)
    of_seeds = [(scores[0].var(ddof=1) / scores.shape[1], scores.shape[1] - 1) for scores in (first, other)]
    luck = sum(
        (scores[1:] - scores[1:].mean(axis=0)).var(axis=1, ddof=1).mean() / scores.shape[1] for scores in (first, other)
    )
    variance = sum(part for part, _ in of_seeds) + max(0, differences[1:].var() - luck)
    if variance == 0:
        return float(differences[0] == 0)
    # Satterthwaite's degrees of freedom. They take the sentences' part as known, since sentences are many.
    freedom = variance**2 / max(sum(part**2 / count for part, count in of_seeds), 1e-4 * variance**2)
    return beyond_t(differences[0] / math.sqrt(variance), freedom)


def beyond_t(t: float, freedom: float) -> float:
    """Returns Student's two tails. With t = sqrt(freedom) tan(angle), the density is cos(angle) ** (freedom - 1)."""

    def area_from(start: float) -> float:
        width = math.pi / 2 - start
        angles = start + width * (np.arange(INTEGRATION_STEPS) + 0.5) / INTEGRATION_STEPS
        return float(width * (np.cos(angles) ** (freedom - 1)).mean())

    return min(1.0, area_from(math.atan(abs(t) / math.sqrt(freedom))) / area_from(0))
