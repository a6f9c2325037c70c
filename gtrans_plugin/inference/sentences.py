"""One sentence on its way through the model: translate it, check the result, and repair what fails.

The repairs, cheapest first, are an edit of the result, the search's next hypothesis, another attempt with the lost
parts hidden behind placeholders, a translation in pieces, and one that takes what tags or brackets hold by itself. What
none of them cures stays in the draft as a fault.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import regex

from ..text.enclosures import Enclosure
from ..text.glossary import Glossary
from ..text.layout import Part, ends_sentence, peel
from ..text.marked import Edit, Marked
from ..text.masking import Masked, grouped
from ..text.placeholders import PLACEHOLDERS
from ..text.recasing import Style, in_style, to_ordinary
from ..text.sentences import cut_into_pieces
from ..text.words import size_of
from .checks import Fault
from .drafts import LONG, SHORT, Judge
from .hiding import Hider
from .joining import Drafts, joined, with_spaces_apart
from .results import Draft
from .steps import Steps, together

MOST_ATTEMPTS = 3
RELIEF = 1.0  # nats by which a translation gets likelier when a word that the model is lost on is hidden
COPY_LOG_PROB = -3.0  # what a text that is only copied counts as, beside the model's own translation of it
MOST_CUTS = 3  # how often a piece may be cut again
SMALLEST_PIECE = 15  # letters
LONGEST = 600  # letters; hardly any training text has a longer sentence
PAUSE = regex.compile(r"\p{Terminal_Punctuation}.")


@dataclass
class Sentences:
    judge: Judge
    glossary: Glossary | None
    count: int  # translations of each sentence
    are_samples: bool
    fits: Callable[[str], bool]  # whether the model can read so long a text
    splits: bool
    may_lengthen: bool  # a user's own length limit holds for the whole sentence, so pieces may not get round it

    def translate(self, sentence: Marked, cuts: int = 0, goes_on: bool = False) -> Steps[Drafts]:
        """`cuts` tells how often it was cut from a longer text, and `goes_on` that it starts inside a sentence."""
        before, source, after = peel(sentence) if self.judge.copies else (Marked(""), sentence, Marked(""))
        style, (own, target) = Style.ORDINARY, self.judge.languages
        if self.judge.checks:
            source, style = to_ordinary(source, own, is_piece=cuts > 0)
            if goes_on and style is Style.ORDINARY and not own.is_common(source.text.partition(" ")[0]):
                style = Style.LOWER_START  # its first capital is a noun's or a name's
        if self.glossary and not cuts:
            source = source.with_spans(term for gap in source.gaps() for term in self.glossary.find(source.text, *gap))
        drafts = yield from self._translate_ordinary(source, cuts)
        if style is Style.ORDINARY and not before.text and not after.text:
            return drafts
        return [
            replace(one, text=Marked.join([before, in_style(one.text, style, source, target), after])) for one in drafts
        ]

    def translate_parts(self, parts: Sequence[Part], cuts: int = 0) -> Steps[Drafts]:
        """Translates the sentences among the parts, and joins them with the layout between them."""
        sentences = [part for part in parts if isinstance(part, Marked)]
        go_on = [False, *(cuts > 0 and not ends_sentence(sentence.text) for sentence in sentences)]
        found = yield from together([self.translate(one, cuts, on) for one, on in zip(sentences, go_on, strict=False)])
        return joined(parts, found, self.count, self.are_samples)

    def _translate_ordinary(self, source: Marked, cuts: int) -> Steps[Drafts]:
        hidden = self._hider.hidden_at_first(source)
        masked = self._hider.masked(source, hidden)
        if self.judge.checks and (count := self._pieces_at_first(source, masked)) > 1:
            pieces = cut_into_pieces(source, count, self.judge.languages.source)
            if len(pieces) > 1:
                return (yield from self.translate_parts(with_spaces_apart(pieces), max(cuts, 1)))

        best: Drafts = []
        for _ in range(MOST_ATTEMPTS):
            drafts = yield from self._attempt(source, masked)
            is_relieved = best and drafts[0].log_prob > best[0].log_prob + RELIEF  # which proves a suspicion right
            best = min(*([drafts, best] if is_relieved else [best or drafts, drafts]), key=_worst_rank)
            faults = [fault for draft in drafts for fault in draft.faults]
            if not faults:
                break
            if pieces := self._pieces_for(source, faults, cuts):
                drafts = yield from self.translate_parts(with_spaces_apart(pieces), cuts + 1)
                best, cuts = min(best, [self._rechecked(source, draft) for draft in drafts], key=_worst_rank), MOST_CUTS
                faults = [fault for draft in best for fault in draft.faults]
            more = {span for fault in faults for span in fault.hide} - hidden
            if not (more and self.judge.copies):
                break
            hidden |= more
            masked = self._hider.masked(source, hidden)
        if (apart := {one for draft in best for fault in draft.faults for one in fault.apart}) and cuts <= MOST_CUTS:
            drafts = yield from self._translate_around(source, sorted(apart))
            best = min(best, [self._rechecked(source, draft) for draft in drafts], key=_worst_rank)
        return best

    def _translate_around(self, source: Marked, enclosures: Sequence[Enclosure]) -> Steps[Drafts]:
        """Translates what each enclosure holds, and then the sentence with a span in the place of each."""
        outermost: list[Enclosure] = []
        for one in enclosures:
            outermost += [one] if not outermost or one.start >= outermost[-1].end else []
        inner = yield from together([self._translate_enclosed(source, one) for one in outermost])
        # No span of a source has a negative origin, so each is found again.
        stand_ins = (
            Edit(one.start, one.end, Marked.span(draft.text.text, "code", -number))
            for number, (one, draft) in enumerate(zip(outermost, inner, strict=True), start=1)
        )
        drafts = yield from self._translate_ordinary(source.edited(stand_ins), MOST_CUTS + 1)
        return [replace(one, text=_filled(one.text, inner)).with_doubts_of(inner) for one in drafts]

    def _translate_enclosed(self, source: Marked, enclosure: Enclosure) -> Steps[Draft]:
        start, inner_start, inner_end, end = enclosure
        words = source.prose[inner_start:inner_end]
        inner_start, inner_end = inner_end - len(words.lstrip()), inner_start + len(words.rstrip())
        inner_end = max(inner_start, inner_end)
        may_start_with_a_noun = start > 0 and self.judge.languages.source.capitalises_nouns and not ends_sentence(words)
        draft, *_ = yield from self.translate(source.cut(inner_start, inner_end), MOST_CUTS + 1, may_start_with_a_noun)
        parts = [source.cut(start, inner_start), draft.text, source.cut(inner_end, end)]
        return replace(draft, text=Marked.join(parts))

    def _attempt(self, source: Marked, masked: Masked) -> Steps[Drafts]:
        if not masked.source or (not masked.has_words and (masked.groups or self.judge.checks)):
            text, faults, _ = self.judge.mended(source, masked.without_model())
            return [Draft(text, faults=tuple(faults), log_prob=COPY_LOG_PROB)] * self.count
        (written,) = yield [self._hider.shown(masked.source)]
        found = (one._replace(text=self._hider.as_written(one.text, masked.source)) for one in written)
        if self.are_samples or not self.judge.checks:
            drafts = [self.judge.draft(source, masked, hypothesis) for hypothesis in islice(found, self.count)]
        else:
            drafts = self.judge.best(source, masked, found, self.count)
        if not self.fits(masked.source):
            too_long = Fault("the text is too long for the model, which read only its start", 4)
            drafts = [replace(draft, faults=(*draft.faults, too_long)) for draft in drafts]
        return drafts

    def _pieces_at_first(self, source: Marked, masked: Masked) -> int:
        """It is no use to try a text that is too long, or that has more spans than there are placeholders."""
        if not masked.has_words:
            return 1
        size, by_length = int(size_of(masked.source)), 1
        if self.splits and size > LONG:
            is_run_on = size > LONG * (1 + len(PAUSE.findall(masked.source)))
            by_length = math.ceil(size / SHORT) if is_run_on else math.ceil(size / LONGEST)
        by_spans = 1 + (len(grouped(source.text, source.spans)) - 1) // len(PLACEHOLDERS)
        return max(by_length, by_spans, 1 if by_length > 1 or self.fits(masked.source) else 2)

    def _pieces_for(self, source: Marked, faults: Sequence[Fault], cuts: int) -> list[Marked]:
        count = min(max(fault.pieces for fault in faults), int(size_of(source.text)) // SMALLEST_PIECE)
        if count < 2 or cuts >= MOST_CUTS or not (self.may_lengthen and self.judge.checks):
            return []
        pieces = cut_into_pieces(source, count, self.judge.languages.source)
        return pieces if len(pieces) > 1 else []

    def _rechecked(self, source: Marked, draft: Draft) -> Draft:
        """Pieces that are each right may still be wrong together."""
        if draft.faults:
            return draft
        text, faults, _ = self.judge.mended(source, draft.text)
        return replace(draft, text=text, faults=tuple(faults))

    @cached_property
    def _hider(self) -> Hider:
        return Hider(self.judge.languages, self.judge.copies, may_try_again=bool(self.judge.checks))


def _filled(text: Marked, inner: Drafts) -> Marked:
    stand_ins = (span for span in text.spans if (span.origin or 0) < 0)
    return text.edited(Edit(span.start, span.end, inner[-(span.origin or 0) - 1].text) for span in stand_ins)


def _worst_rank(drafts: Drafts) -> tuple[float, float]:
    return max(draft.rank for draft in drafts)
