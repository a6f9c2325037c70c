"""What a model is shown of a sentence at first, and what is hidden from it."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import regex

from ..text.folding import ELLIPSIS, folded, unfoldable_words, unfolded, words_with_signs
from ..text.marked import Marked, Span
from ..text.masking import Masked
from ..text.spans import glued_words, unspellable_words
from .checks import Languages

# Typography that a vocabulary may lack, and the plain form that means the same.
PLAIN_FORMS = (
    dict.fromkeys("\u2018\u2019\u201a\u02bc\u00b4", "'")
    | dict.fromkeys("\u201c\u201d\u201e\u00ab\u00bb", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014", "-")
    | {"\u2026": "...", "\ufb01": "fi", "\ufb02": "fl"}
)
TYPOGRAPHY = regex.compile(f"[{''.join(PLAIN_FORMS)}]")


@dataclass
class Hider:
    languages: Languages
    copies: bool
    may_try_again: bool  # whether a check will notice a span that the model was shown and has lost

    def hidden_at_first(self, source: Marked) -> set[Span]:
        hidden = {span for span in source.spans if not (self.may_try_again and self._gets_a_try(span, source))}
        if hidden:
            hidden.update(glued_words(source))
        return hidden | self._unreadable(source) if self.copies else hidden

    def masked(self, source: Marked, hidden: Iterable[Span]) -> Masked:
        return Masked(source.text, hidden, self._has_placeholders)

    def plain(self, text: str) -> str:
        """The text with the plain forms of the marks that the model cannot read."""
        return TYPOGRAPHY.sub(lambda mark: self._plain_forms.get(mark[0], mark[0]), text)

    def shown(self, text: str) -> str:
        """The text as the model reads it."""
        return self.plain(folded(text) if self._unfolds(text) else text)

    def as_written(self, translation: str, text: str) -> str:
        """The translation of `shown(text)`, with the text's own signs again."""
        if ELLIPSIS in text and ELLIPSIS in self._plain_forms and "..." not in text:
            translation = translation.replace("...", ELLIPSIS)
        return unfolded(translation, text) if self._unfolds(text) else translation

    def _unfolds(self, text: str) -> bool:
        return self.copies and self.languages.source.codec.folds(text)

    def _unreadable(self, source: Marked) -> set[Span]:
        """A model without placeholders is first shown a folded word, since it would give a hidden one no place."""
        words = set(unspellable_words(source, self._can_spell))
        if not self._unfolds(source.prose):
            return words
        forms = unfoldable_words(source.text) if self.may_try_again and not self._has_placeholders else {}
        for span in words_with_signs(source):
            words = {word for word in words if word.start < span.start or word.end > span.end}
            if folded(span.output) not in forms or not self._can_spell(folded(span.output)):
                words.add(span)
        return words

    def _gets_a_try(self, span: Span, source: Marked) -> bool:
        """A model is first shown a term, and a field that it knows well. One without placeholders is shown all."""
        if span.kind == "term":
            return True
        if span.output != source.text[span.start : span.end] or not self._can_spell(span.output):
            return False
        is_familiar = span.output.startswith("%") and len(self.languages.source.subwords(span.output)) < len(
            span.output
        )
        return is_familiar or not self._has_placeholders

    def _can_spell(self, text: str) -> bool:
        return self.languages.source.can_spell(self.plain(text))

    @cached_property
    def _has_placeholders(self) -> bool:
        return all(lexicon.codec.has_placeholders for lexicon in self.languages)

    @cached_property
    def _plain_forms(self) -> dict[str, str]:
        can_spell, forms = self.languages.source.codec.can_spell, PLAIN_FORMS.items() if self.copies else ()
        return {mark: plain for mark, plain in forms if not can_spell(mark) and can_spell(plain)}
