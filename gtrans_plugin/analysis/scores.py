"""sacreBLEU's scores for several systems: whole, by sentence length, and against the first system."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from sacrebleu.metrics import CHRF

from ..text.bleu import bleu_for, is_unspaced_text
from ..text.words import TOKEN

BAND_STARTS = (0, 10, 20, 30, 40, 50)  # in words
RESAMPLES = 1000
SEED = 12345  # sacreBLEU's
CHUNK_LINES = 500


def count_steps(systems: int, lines: int) -> int:
    """What the numbers that `evaluate` gives to its `progress` add up to."""
    return 2 * (systems * lines + (RESAMPLES if systems > 1 else 0))


def evaluate(
    systems: Mapping[str, list[str]],
    references: list[str],
    sources: list[str] | None = None,
    *,
    more_references: Sequence[list[str]] = (),
    language: str | None = None,
    progress: Callable[[int], object] = lambda steps: None,
    **bleu_options: Any,
) -> dict[str, Any]:
    """Lengths are the sources', or else the references'. A p-value is of the difference from the first system.

    `language` is the references', and chooses BLEU's tokeniser. A blank line in `more_references` is no reference.
    """
    bleu = bleu_for(references, language, **bleu_options)
    metrics: dict[str, Any] = {"BLEU": bleu, "chrF": CHRF(lowercase=bleu_options.get("lowercase", False))}
    every = [references, *([line or None for line in lines] for lines in more_references)]
    counts = {
        name: np.stack([_counts(metric, lines, every, progress) for lines in systems.values()])
        for name, metric in metrics.items()
    }
    p_values = {name: _p_values(metrics[name], counts[name], progress) for name in metrics if len(systems) > 1}

    measured = sources or references
    count_words = TOKEN.findall if is_unspaced_text(measured) else str.split
    bands = np.digitize([len(count_words(line)) for line in measured], BAND_STARTS) - 1
    rows = {_band_name(band): np.flatnonzero(bands == band) for band in np.unique(bands)}
    results: list[dict[str, Any]] = [
        {
            "name": system,
            **{name: round(_score(metric, counts[name][at].sum(axis=0)), 2) for name, metric in metrics.items()},
            "BLEU by length": {
                band: round(_score(bleu, counts["BLEU"][at, chosen].sum(axis=0)), 2) for band, chosen in rows.items()
            },
            **{f"{name} p": round(values[at - 1], 4) for name, values in p_values.items() if at},
        }
        for at, system in enumerate(systems)
    ]
    for metric in metrics.values():
        metric.num_refs = len(every) if all(all(lines) for lines in more_references) else -1  # -1 reads `var`
    signatures = {name: str(metric.get_signature()) for name, metric in metrics.items()}
    sentences = {band: len(chosen) for band, chosen in rows.items()}
    return {"systems": results, "signatures": signatures, "sentences by length": sentences}


def _counts(metric: Any, lines: list[str], references: list[Any], progress: Callable[[int], object]) -> np.ndarray:
    """[lines, counts], which add up to a corpus's. A few lines at a time: their n-grams take much memory."""
    parts = []
    for start in range(0, len(lines), CHUNK_LINES):
        chunk = slice(start, start + CHUNK_LINES)
        parts.append(np.array(metric._extract_corpus_statistics(lines[chunk], [one[chunk] for one in references])))
        progress(len(parts[-1]))
    return np.concatenate(parts).astype(np.float64)


def _score(metric: Any, totals: np.ndarray) -> float:
    return metric._compute_score_from_stats(totals.tolist()).score


def _p_values(metric: Any, counts: np.ndarray, progress: Callable[[int], object]) -> list[float]:
    """sacreBLEU's paired bootstrap with its draws, one resample at a time. `counts` is [systems, lines, counts]."""
    random, lines = np.random.default_rng(SEED), counts.shape[1]

    def differences(times_drawn: np.ndarray) -> list[float]:
        first, *others = (_score(metric, totals) for totals in times_drawn @ counts)
        return [abs(other - first) for other in others]

    resampled = np.empty((RESAMPLES, len(counts) - 1))
    for row in resampled:
        row[:] = differences(np.bincount(random.choice(lines, lines), minlength=lines).astype(np.float64))
        progress(1)
    real = np.array(differences(np.ones(lines)))
    beyond = (resampled - resampled.mean(axis=0) > real).sum(axis=0)
    return np.where(real == 0, 1.0, (beyond + 1) / (RESAMPLES + 1)).tolist()  # equal systems do not differ


def _band_name(band: int) -> str:
    start, *later = BAND_STARTS[band:]
    return f"{start}-{later[0] - 1}" if later else f"{start}+"
