"""A word that the tokeniser folds, such as `m²` or `Acme™`, is in the result as the source has it."""

from collections.abc import Iterator

from ...text.folding import words_with_signs
from ...text.marked import Marked
from . import SERIOUS, Fault, Languages, quoted


def find_faults(source: Marked, result: Marked, languages: Languages) -> Iterator[Fault]:
    spans = [span for span in words_with_signs(source) if languages.source.codec.folds(span.output)]
    for word in dict.fromkeys(span.output for span in spans):
        own = tuple(span for span in spans if span.output == word)
        if result.text.count(word) < len(own):
            yield Fault(f"{quoted(word)} is missing", SERIOUS, hide=own)
