"""sacreBLEU's scores for several systems: whole, by sentence length, and against the first system."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

from ..errors import InputError
from ..text.lines import read_exact_lines, tidy, without_blank_end

GENERATED = re.compile(r"D-(\d+)\t[^\t]*\t(.*)", re.DOTALL)
BAND_STARTS = (0, 10, 20, 30, 40, 50)  # in words
RESAMPLES = 1000


def read_translations(path: Path) -> list[str]:
    """Plain lines, or the best translations in the output of `fairseq-generate`, put in their input's order."""
    lines = list(read_exact_lines(path))
    generated = {int(found[1]): tidy(found[2]) for found in map(GENERATED.match, reversed(lines)) if found}
    if not generated:
        return [tidy(line) for line in lines]
    if max(generated) >= len(generated):
        missing = next(index for index in range(len(generated)) if index not in generated)
        raise InputError(f"{path} has no translation D-{missing}; is it the output of one whole run?")
    if any("▁" in line for line in generated.values()):
        raise InputError(f"{path} is in subwords; generate it with --remove-bpe sentencepiece")
    return [generated[index] for index in range(len(generated))]


def aligned(lines: Sequence[str], path: Path, references: Sequence[str], reference_path: Path) -> list[str]:
    """One line for each reference. Blank lines beyond them are dropped."""
    if len(lines) < len(references) or any(lines[len(references) :]):
        count = len(lines) if len(lines) < len(references) else len(without_blank_end(lines))
        raise InputError(f"{path} has {count:,} lines but {reference_path} has {len(references):,}")
    return list(lines[: len(references)])


def evaluate(
    systems: Mapping[str, list[str]], references: list[str], sources: list[str] | None = None, **bleu_options: Any
) -> dict[str, Any]:
    """Lengths are the sources', or else the references'. A p-value is of the difference from the first system."""
    metrics = {"BLEU": BLEU(**bleu_options), "chrF": CHRF(lowercase=bleu_options.get("lowercase", False))}
    bands = np.digitize([len(line.split()) for line in sources or references], BAND_STARTS) - 1
    rows = {_band_name(band): np.flatnonzero(bands == band) for band in np.unique(bands)}

    def score(metric: str, lines: list[str], chosen: Any) -> float:
        picked = [[side[row] for row in chosen] for side in (lines, references)]
        return round(metrics[metric].corpus_score(picked[0], picked[1:]).score, 2)

    results: list[dict[str, Any]] = [
        {
            "name": name,
            **{metric: score(metric, lines, range(len(lines))) for metric in metrics},
            "BLEU by length": {band: score("BLEU", lines, chosen) for band, chosen in rows.items()},
        }
        for name, lines in systems.items()
    ]
    signatures = {name: str(metric.get_signature()) for name, metric in metrics.items()}
    if len(systems) > 1:
        tested: Any = PairedTest(list(systems.items()), metrics, [references], "bs", RESAMPLES)()[1]
        for metric, (first, *others) in zip(metrics, list(tested.values())[1:], strict=True):
            for result, other in zip(results[1:], others, strict=True):
                # sacreBLEU gives identical systems its smallest p-value.
                result[f"{metric} p"] = 1.0 if other.score == first.score else round(other.p_value, 4)
    sentences = {band: len(chosen) for band, chosen in rows.items()}
    return {"systems": results, "signatures": signatures, "sentences by length": sentences}


def _band_name(band: int) -> str:
    start, *later = BAND_STARTS[band:]
    return f"{start}-{later[0] - 1}" if later else f"{start}+"
