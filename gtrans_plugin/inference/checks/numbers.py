"""The source's numbers are in the result, and no other is."""

from collections.abc import Iterator
from difflib import SequenceMatcher

import regex

from ...text.marked import Edit, Marked, Span
from ...text.numbers import DIGIT, Number, find_numbers, knows_number_words
from . import SERIOUS, Fault, Languages, quoted

LEAST_LIKENESS = 0.5
_PLURAL = regex.compile(r"(?:'?s\b)?")
_WORD_BEFORE = regex.compile(r"(?r)\p{Cased}*+")
_WORD_AFTER = regex.compile(r"\p{Cased}*+")


def find_faults(source: Marked, result: Marked, languages: Languages) -> Iterator[Fault]:
    if not (DIGIT.search(source.prose) or DIGIT.search(result.prose)):
        return
    own, found = find_numbers(source.prose), find_numbers(result.prose)
    missing = _unmatched(own, found, result.prose, languages.target.language)
    invented = _unmatched(found, own, source.prose, languages.source.language)

    for number in missing:
        reason, hidden = f"the number {quoted(number.text)} is missing", (_with_its_word(number, source),)
        likeness = {other: SequenceMatcher(None, number.text[:50], other.text[:50]).ratio() for other in invented}
        garbled = max(invented, key=likeness.__getitem__, default=None)
        if garbled and (likeness[garbled] >= LEAST_LIKENESS or len(own) == len(found) == 1):
            invented.remove(garbled)
            is_plain = hidden[0].end == number.end  # and so no decade, as in `1990s`
            end = _PLURAL.match(result.prose, garbled.end).end() if is_plain else garbled.end
            yield Fault(reason, SERIOUS, (Edit(garbled.start, end, number.text),), hide=hidden)
        else:
            yield Fault(reason, SERIOUS, hide=hidden)

    for number in invented:
        # In a language whose number words are not known here, a short number may stand for one of them.
        may_be_right = not knows_number_words(languages.source.language) and len(number.text.rstrip("0.,")) <= 2
        word = _with_its_word(number, result)
        deletion = () if may_be_right or missing else (result.deletion(word.start, word.end),)
        yield Fault(f"the number {quoted(number.text)} is not in the source", SERIOUS, deletion, is_last_resort=True)


def _unmatched(
    numbers: list[Number], others: list[Number], other_text: str, other_language: str | None
) -> list[Number]:
    """Those of `numbers` that the other text has neither in digits nor in words."""
    others, left = list(others), []
    for number in numbers:
        if match := next((other for other in others if number.equals(other)), None):
            others.remove(match)
        else:
            left.append(number)
    return [
        number
        for place, number in enumerate(left)
        if sum(map(number.equals, left[:place])) >= number.times_spelled(other_text, other_language)
    ]


def _with_its_word(number: Number, text: Marked) -> Span:
    """A number that is part of a word, as in `MP3`, goes with that word."""
    start = _WORD_BEFORE.match(text.prose, 0, number.start).start()
    end = _WORD_AFTER.match(text.prose, number.end).end()
    return Span(start, end, text.text[start:end])
