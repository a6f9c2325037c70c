"""What translating gives: a text with its score, how far it can be trusted, and why not further."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..text.marked import Marked
from .checks import Fault

LOW_CONFIDENCE = 0.2
FAULT_DISCOUNT = 0.9  # of the confidence, for each unit of a fault's weight


class _Scored(NamedTuple):
    text: str
    score: float


class Doubt(NamedTuple):
    """A sentence that needs review, which is `text[start:end]` of its translation."""

    start: int
    end: int
    reasons: list[str]


class Translation(_Scored):
    """A pair of `text` and `score`, which also has a `confidence` and `reasons`.

    The score is the search's: the natural log of the probability, over the length to the power of `lenpen`. The
    confidence runs from 0 to 1. The reasons say why a person should review the text, and are empty if none need.
    The `doubts` tell which of its sentences they are about.
    """

    confidence: float
    reasons: list[str]
    doubts: list[Doubt]

    def __new__(
        cls, text: str, score: float, confidence: float = 1.0, reasons: Sequence[str] = (), doubts: Sequence[Doubt] = ()
    ) -> "Translation":
        translation = super().__new__(cls, text, score)
        translation.confidence, translation.reasons = confidence, list(reasons)
        translation.doubts = list(doubts) if doubts or not reasons else [Doubt(0, len(text), list(reasons))]
        return translation

    def __repr__(self) -> str:
        return f"Translation({self.text!r}, {self.score:.4f}, confidence={self.confidence:.2f}, reasons={self.reasons})"


class Hypothesis(NamedTuple):
    """One of the search's results. `log_prob` is the sum over its `length` subwords."""

    text: str
    score: float
    log_prob: float
    length: int
    is_cut: bool = False


@dataclass(frozen=True)
class Draft:
    """A translation that is still being worked on, with the faults that are left in it."""

    text: Marked
    score: float = 0.0
    confidence: float = 1.0
    faults: tuple[Fault, ...] = ()
    regret: float = 0.0  # the weight of the faults that were mended by a last resort
    log_prob: float = 0.0
    sentences: int = 0  # how many the model translated, and `score` is the mean of
    parts: tuple["Draft", ...] = ()  # the sentences that it was joined from

    @property
    def rank(self) -> tuple[float, float]:
        """The lower, the better."""
        return sum(fault.weight for fault in self.faults if not fault.is_suspicion), self.regret

    def with_doubts_of(self, others: Sequence["Draft"]) -> "Draft":
        """For a text that holds the others' translations."""
        return replace(
            self,
            confidence=min(one.confidence for one in (self, *others)),
            faults=tuple(fault for one in (self, *others) for fault in one.faults),
            regret=sum(one.regret for one in (self, *others)),
        )

    def finished(self) -> Translation:
        reasons, confidence = self._reasons(), self.confidence * FAULT_DISCOUNT ** self.rank[0]
        return Translation(self.text.text, self.score, confidence, reasons, self._doubts(reasons) if reasons else ())

    def _reasons(self) -> list[str]:
        reasons = list(dict.fromkeys(fault.reason for fault in self.faults if not fault.is_suspicion))
        return [*reasons, "the model is unsure"] if self.confidence < LOW_CONFIDENCE else reasons

    def _doubts(self, reasons: list[str]) -> list[Doubt]:
        """There are none if the text has changed since it was joined, or if a reason is about all of it."""
        doubts, end = [], 0
        for part in self.parts:
            if (start := self.text.text.find(part.text.text, end)) < 0:
                return []
            end = start + len(part.text.text)
            if own := part._reasons():
                doubts.append(Doubt(start, end, own))
        return doubts if set(reasons) == {reason for doubt in doubts for reason in doubt.reasons} else []
