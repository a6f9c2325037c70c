"""The kinds of things that can be wrong with a pair, and what is done about each."""

from collections.abc import Mapping
from enum import IntFlag, auto

import numpy as np
from numpy.typing import NDArray

Findings = NDArray[np.uint16]  # for each pair, the sum of its kinds


class Finding(IntFlag):
    """A pair that is dropped has one of the kinds in `DROPPED`, and any of the others."""

    EMPTY = auto()
    UNTRANSLATED = auto()
    DUPLICATE = auto()
    LENGTH_RATIO = auto()
    SHIFTED = auto()
    MISALIGNED = auto()
    WRONG_LANGUAGE = auto()
    WRONG_SCRIPT = auto()
    LOST_CHARACTERS = auto()
    LOW_SCORE = auto()
    SHARES_HELD_OUT_SENTENCE = auto()
    SEEN_BY_STARTING_MODEL = auto()
    SWAPPED = auto()
    MOJIBAKE = auto()
    STRAY_ENTITIES = auto()
    DOUBTFUL_LANGUAGE = auto()

    @property
    def label(self) -> str:
        return str(self.name).lower().replace("_", " ").replace("held out", "held-out")

    @property
    def action(self) -> str:
        return "drop" if self & DROPPED else "repair" if self & REPAIRED else "keep"


DROPPED = Finding(Finding.SWAPPED - 1)
REPAIRED = Finding.SWAPPED | Finding.MOJIBAKE | Finding.STRAY_ENTITIES


def has(findings: Findings, kinds: Finding) -> NDArray[np.bool_]:
    return findings & int(kinds) > 0


def mark(findings: Findings, rows: NDArray[np.bool_], kind: Finding) -> None:
    """Adds a finding to the pairs that are not dropped already."""
    findings[rows & ~has(findings, DROPPED)] |= int(kind)


def count_kinds(findings: Findings, kinds: Finding) -> dict[str, int]:
    """Counts the pairs with each of `kinds`, by its label."""
    return {kind.label: int(has(findings, kind).sum()) for kind in Finding if kind & kinds}


def listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
