"""One sentence on its way through the model: translate it, check the result, and repair what fails.

The repairs, cheapest first, are an edit of the result, the search's next hypothesis, another attempt with the lost
parts hidden behind placeholders, and a translation in pieces. What none of them cures stays in the draft as a fault.
"""

import heapq
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import regex

from ..text.glossary import Glossary
from ..text.layout import Part, ends_sentence, peel
from ..text.marked import Marked, Span
from ..text.masking import Masked, grouped
from ..text.placeholders import PLACEHOLDERS
from ..text.recasing import Style, in_style, to_ordinary
from ..text.sentences import cut_into_pieces
from ..text.spans import glued_words, unspellable_words
from ..text.words import is_unspaced, size_of
from .checks import Fault
from .drafts import LONG, SHORT, Judge
from .results import Draft
from .steps import Steps, together

MOST_ATTEMPTS = 3
RELIEF = 1.0  # nats by which a translation gets likelier when a word that the model is lost on is hidden
COPY_LOG_PROB = -3.0  # what a text that is only copied counts as, beside the model's own translation of it
MOST_CUTS = 3  # how often a piece may be cut again
SMALLEST_PIECE = 15  # letters
LONGEST = 600  # letters; hardly any training text has a longer sentence
PAUSE = regex.compile(r"\p{Terminal_Punctuation}.")

# Typography that a vocabulary may lack, and the plain form that means the same.
PLAIN_FORMS = (
    dict.fromkeys("\u2018\u2019\u201a\u02bc\u00b4", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u00ab\u00bb", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014", "-")
    | {"\u2026": "...", "\ufb01": "fi", "\ufb02": "fl"}
)
TYPOGRAPHY = regex.compile(f"[{''.join(PLAIN_FORMS)}]")

Drafts = list[Draft]  # a text's translations, best first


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
        if len(parts) == len(found) == 1:
            return found[0]
        return [_joined(parts, drafts) for drafts in self._best_combinations(found)]

    def _translate_ordinary(self, source: Marked, cuts: int) -> Steps[Drafts]:
        hidden = self._hidden_at_first(source)
        masked = Masked(source.text, hidden, self._has_placeholders)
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
            masked = Masked(source.text, hidden, self._has_placeholders)
        return best

    def _attempt(self, source: Marked, masked: Masked) -> Steps[Drafts]:
        if not masked.source or (not masked.has_words and (masked.groups or self.judge.checks)):
            text, faults, _ = self.judge.mended(source, masked.without_model())
            return [Draft(text, faults=tuple(faults), log_prob=COPY_LOG_PROB)] * self.count
        (found,) = yield [self._plain(masked.source)]
        if self.are_samples or not self.judge.checks:
            drafts = [self.judge.draft(source, masked, hypothesis) for hypothesis in islice(found, self.count)]
        else:
            drafts = self.judge.best(source, masked, found, self.count)
        if not self.fits(masked.source):
            too_long = Fault("the text is too long for the model, which read only its start", 4)
            drafts = [replace(draft, faults=(*draft.faults, too_long)) for draft in drafts]
        return drafts

    def _hidden_at_first(self, source: Marked) -> set[Span]:
        if not self.judge.copies and not source.spans:
            return set()
        hidden = {span for span in source.spans if not (self.judge.checks and self._gets_a_try(span, source))}
        if hidden:
            hidden.update(glued_words(source))
        return hidden.union(unspellable_words(source, self._can_spell)) if self.judge.copies else hidden

    def _gets_a_try(self, span: Span, source: Marked) -> bool:
        """A model is first shown a term, and a field that it knows well. One without placeholders is shown all."""
        if span.kind == "term":
            return True
        if span.output != source.text[span.start : span.end] or not self._can_spell(span.output):
            return False
        is_familiar = span.kind == "field" and len(self.judge.languages.source.subwords(span.output)) < len(span.output)
        return (is_familiar and span.output.startswith("%")) or not self._has_placeholders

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
        text, faults, _ = self.judge.mended(source, Marked(draft.text.text, tuple(map(_unplaced, draft.text.spans))))
        return replace(draft, text=text, faults=tuple(faults))

    def _best_combinations(self, found: Sequence[Drafts]) -> list[Drafts]:
        """The best choices of one draft for each sentence. Samples are simply taken in their order."""
        if self.count == 1 or self.are_samples or not found:
            return [list(drafts) for drafts in zip(*found, strict=False)] or [[]] * self.count
        paths: list[tuple[float, float, tuple | None]] = [(0.0, 0.0, None)]  # faults, cost, and a list linked backwards
        for drafts in found:
            longer = ((bad + one.rank[0], cost - one.score, (one, link)) for bad, cost, link in paths for one in drafts)
            paths = heapq.nsmallest(self.count, longer, key=lambda path: path[:2])
        return [_unlinked(link) for _, _, link in paths]

    @cached_property
    def _has_placeholders(self) -> bool:
        return all(lexicon.codec.has_placeholders for lexicon in self.judge.languages)

    @cached_property
    def _plain_forms(self) -> dict[str, str]:
        can_spell = self.judge.languages.source.codec.can_spell
        forms = PLAIN_FORMS.items() if self.judge.copies else ()
        return {mark: plain for mark, plain in forms if not can_spell(mark) and can_spell(plain)}

    def _plain(self, text: str) -> str:
        return TYPOGRAPHY.sub(lambda mark: self._plain_forms.get(mark[0], mark[0]), text)

    def _can_spell(self, text: str) -> bool:
        return self.judge.languages.source.can_spell(self._plain(text))


def with_spaces_apart(sentences: Sequence[Marked]) -> list[Part]:
    """The sentences, with the space after each as a part of its own. Where they touch, that part is empty."""
    parts: list[Part] = []
    for sentence in sentences:
        end = len(sentence.prose.rstrip())
        parts += [sentence.cut(0, end), sentence.text[end:]]
    return parts if parts[-1] else parts[:-1]


def _joined(parts: Sequence[Part], drafts: Drafts) -> Draft:
    remaining = iter(drafts)
    texts: list[Part] = [next(remaining).text if isinstance(part, Marked) else part for part in parts]
    for place, (before, gap, after) in enumerate(zip(texts, texts[1:], texts[2:], strict=False), start=1):
        if gap in ("", " ") and isinstance(before, Marked) and isinstance(after, Marked):
            texts[place] = _space_between(before, after, had_space=gap == " ")
    sentences = sum(draft.sentences for draft in drafts)
    score = sum(draft.score * draft.sentences for draft in drafts) / max(sentences, 1)
    return Draft(Marked.join(texts), score, sentences=sentences).with_doubts_of(drafts)


def _space_between(before: Marked, after: Marked, had_space: bool) -> str:
    """A space parts two sentences, but not in a script without spaces, or at a tag that had none."""
    at_a_tag = before.text.endswith(">") or after.text.startswith("<")
    return "" if not before.text or is_unspaced(before.text[-1]) or (at_a_tag and not had_space) else " "


def _unplaced(span: Span) -> Span:
    return replace(span, origin=None)


def _worst_rank(drafts: Drafts) -> tuple[float, float]:
    return max(draft.rank for draft in drafts)


def _unlinked(link: tuple | None) -> Drafts:
    drafts = []
    while link:
        draft, link = link
        drafts.append(draft)
    return drafts[::-1]
