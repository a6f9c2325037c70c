"""One sentence on its way through the model, which may take two attempts."""

from collections import Counter
from typing import NamedTuple

import regex

from ..text.codec import Codec
from ..text.glossary import Glossary, occurrences
from ..text.masking import Masked, peel
from ..text.spans import Span, copied_spans, gaps, literal_spans

# Typography that a vocabulary may lack, and the plain form that means the same.
PLAIN_FORMS = (
    dict.fromkeys("\u2018\u2019\u201a\u02bc\u00b4", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u00ab\u00bb", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014", "-")
    | {"\u2026": "...", "\ufb01": "fi", "\ufb02": "fl"}
)
TYPOGRAPHY = regex.compile(f"[{''.join(PLAIN_FORMS)}]")


class Translation(NamedTuple):
    """`score` is the search's: the natural log of the probability, over the length to the power of `lenpen`."""

    text: str
    score: float


class Copier:
    """What is copied from the sentences that one model reads."""

    def __init__(self, source: Codec, target: Codec, copies: bool, glossary: Glossary | None) -> None:
        self.source, self.copies, self.glossary = source, copies, glossary
        self.has_placeholders = source.has_placeholders and target.has_placeholders
        self.plain_forms = {
            mark: plain
            for mark, plain in PLAIN_FORMS.items()
            if copies and not source.can_spell(mark) and source.can_spell(plain)
        }

    def plain(self, text: str) -> str:
        return TYPOGRAPHY.sub(lambda mark: self.plain_forms.get(mark[0], mark[0]), text)

    def can_spell(self, text: str) -> bool:
        return self.source.can_spell(self.plain(text))


class Sentence:
    """The model first gets all that it can read. What that translation lacks is masked for a second.

    So a model that copies a link, or uses a term, by itself keeps its own wording.
    """

    def __init__(self, text: str, copier: Copier) -> None:
        self.copier = copier
        found = copied_spans(text, copier.can_spell) if copier.copies else []
        self.before, self.text, self.spans, self.after = peel(text, found)
        self.terms: list[Span] = []
        if copier.glossary:
            self.terms = [term for gap in gaps(self.text, self.spans) for term in copier.glossary.find(self.text, *gap)]
        self.translations: list[Translation] | None = None
        self.guessed_places = 0
        legible = not copier.has_placeholders
        self._mask([span for span in self.spans if not (legible and copier.source.can_spell(span.output))])

    @property
    def source(self) -> str:
        """What the model is to read next. It is empty if there are only spans."""
        has_words = len(self.masked.spans) == 0 or any(one.isalnum() for one in self._unmasked())
        return self.copier.plain(self.masked.source) if has_words else ""

    def accept(self, found: list[Translation]) -> None:
        """Takes the model's translations of `source`. If they lack a span, `translations` stays None."""
        restored = [self._restore(one.text) for one in found]
        shown = [span for span in (*self.spans, *self.terms) if span not in self._masked]
        lost = {span for text, _ in restored for span in _missing(shown, [*self.spans, *self.terms], text)}
        if lost:
            self._mask([*self.masked.spans, *lost])
            return
        self.guessed_places = restored[0][1]
        self.translations = [
            Translation(f"{self.before}{text}{self.after}".strip(), one.score)
            for (text, _), one in zip(restored, found, strict=True)
        ]

    def _mask(self, spans: list[Span]) -> None:
        self._masked = set(spans)
        self.masked = Masked(self.text, sorted(spans, key=lambda span: span.start), self.copier.has_placeholders)

    def _unmasked(self) -> str:
        return "".join(self.text[start:end] for start, end in gaps(self.text, self.masked.spans))

    def _restore(self, translation: str) -> tuple[str, int]:
        if self.source:
            return self.masked.restore(translation) if self.masked.spans or "⟦" in translation else (translation, 0)
        outputs = [*(span.output for span in self.masked.spans), ""]
        between = gaps(self.text, self.masked.spans)
        return "".join(self.text[start:end] + one for (start, end), one in zip(between, outputs, strict=True)), 0


def _missing(shown: list[Span], every: list[Span], translation: str) -> list[Span]:
    """Of the spans that the model was shown, those that the translation does not have as often as the source."""
    if not shown:
        return []
    terms = Counter(span.output for span in every if span.is_term)
    used = {term for term, count in terms.items() if occurrences(term, translation) >= count}
    wanted = Counter(part.output for span in every if not span.is_term for part in literal_spans(span.output))
    copied = Counter(part.output for part in literal_spans(translation))
    return [
        span
        for span in shown
        if (
            span.output not in used
            if span.is_term
            else any(copied[part.output] != wanted[part.output] for part in literal_spans(span.output))
        )
    ]
