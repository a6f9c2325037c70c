"""Turns the model's hypotheses into drafts: puts the spans back, runs the checks, and mends what an edit can mend."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

import regex

from ..text.glossary import occurrences
from ..text.marked import Marked
from ..text.masking import Masked
from ..text.spans import mark, markup_spans
from ..text.words import size_of
from .checks import Check, Fault, Languages, quoted
from .checks.length import prose_size
from .results import Draft, Hypothesis

MOST_MENDINGS = 3  # one edit can uncover another fault
REGRET_DISCOUNT = 0.8
FULL_SIZE = 150  # letters
LONG, SHORT = 250, 90  # letters: a sentence that may be too much for a small model, and one that is for none
LOST = 0.4  # a mean probability below which a model has lost its way in a long sentence
_rank = attrgetter("rank")


@dataclass
class Judge:
    languages: Languages
    checks: Sequence[Check]
    keep: Sequence[regex.Pattern[str]]
    copies: bool

    def best(self, source: Marked, masked: Masked, found: Iterable[Hypothesis], count: int) -> list[Draft]:
        """The `count` drafts with the least wrong in them. Among equals, the search's order holds."""
        drafts: dict[str, Draft] = {}
        repeats, faultless = [], 0
        for hypothesis in found:
            draft = self.draft(source, masked, hypothesis)
            if (same := drafts.get(draft.text.text)) is not None:  # two hypotheses may be mended into one text
                repeats.append(max(draft, same, key=_rank))
                faultless -= same.rank == (0, 0)
                draft = min(same, draft, key=_rank)
            drafts[draft.text.text] = draft
            faultless += draft.rank == (0, 0)
            if faultless == count:
                break
        return [*sorted(drafts.values(), key=_rank), *repeats][:count]

    def draft(self, source: Marked, masked: Masked, hypothesis: Hypothesis) -> Draft:
        text, guessed = masked.restore(hypothesis.text) if self.copies else (Marked(hypothesis.text), [])
        text, faults, regret = self.mended(source, self._with_copied_spans(source, text) if self.copies else text)
        faults += [Fault(f"the model gave {quoted(group.output().text)} no place", 0.5) for group in guessed]
        probability = math.exp(hypothesis.log_prob / hypothesis.length)
        if hypothesis.is_cut:
            faults.append(Fault("the translation reached the length limit", 3, pieces=2))
        if self.checks and len(masked.source) > LONG and probability < LOST:
            faults.append(Fault("the sentence is too long for the model", pieces=math.ceil(len(source.text) / SHORT)))
        confidence = _confidence(source, text, hypothesis) * (REGRET_DISCOUNT if regret else 1)
        return Draft(text, hypothesis.score, confidence, tuple(faults), regret, hypothesis.log_prob, sentences=1)

    def mended(self, source: Marked, text: Marked) -> tuple[Marked, list[Fault], float]:
        """The text after the checks' edits, the faults that are left, and the weight of the last resorts taken."""
        regret = 0.0
        for mendings in range(MOST_MENDINGS + 1):
            faults = [fault for check in self.checks for fault in check(source, text, self.languages)]
            edits = [edit for fault in faults for edit in fault.edits]
            if not edits or mendings == MOST_MENDINGS:
                break
            regret += sum(fault.weight for fault in faults if fault.edits and fault.is_last_resort)
            text = text.edited(edits)
        regret += sum(fault.weight for fault in faults if fault.is_mended_later)
        return text, [fault for fault in faults if not fault.is_mended_later], regret

    def _with_copied_spans(self, source: Marked, text: Marked) -> Marked:
        """Marks what the model wrote by itself: any markup, and the source's codes and terms."""
        if not source.spans:
            return text.with_spans(invented) if (invented := markup_spans(text.text)) else text
        wanted = {span.output for span in source.spans}
        own = [span.moved(start) for start, end in text.gaps() for span in mark(text.text[start:end], self.keep).spans]
        if own := [span for span in own if span.kind != "code" or span.output in wanted]:
            # Of like spans, the first that the model copied is taken for the source's first.
            placed = {span.origin for span in text.spans}
            free = [span for span in source.spans if span.origin not in placed]
            for place, span in enumerate(own):
                if twin := next((one for one in free if one.output == span.output), None):
                    free.remove(twin)
                    own[place] = replace(span, origin=twin.origin)
            text = text.with_spans(own)
        for term in sorted({span.output for span in source.spans if span.kind == "term"}, key=len, reverse=True):
            text = text.with_spans(occurrences(term, text.prose))
        return text


def _confidence(source: Marked, text: Marked, hypothesis: Hypothesis) -> float:
    """The model's probability for each four letters that it wrote, less for unlike lengths and for a short text.

    A word that a model has to spell out costs it more for each letter, and a short text gives it little context.
    """
    sizes = prose_size(source), prose_size(text)
    likeness, fullness = (min(sizes) + 10) / (max(sizes) + 10), min(1, (sizes[0] + 5) / FULL_SIZE)
    return math.exp(4 * hypothesis.log_prob / (size_of(hypothesis.text) + 4)) * likeness**0.5 * fullness**0.2
