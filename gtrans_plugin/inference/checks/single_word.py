"""A single word gets a single term. A model that knows only sentences says it twice, or makes a sentence of it."""

from collections.abc import Iterator

import regex

from ...text.marked import Edit, Marked
from ...text.words import shared_start
from . import Fault, Languages

LETTERS_PER_WORD = 5  # a compound may need a word for each of its parts
MOST_WORDS = 9
_ONE_WORD = regex.compile(r"\W*+(\p{Cased}[\p{Cased}\p{M}]*+)\W*+")
_WORD = regex.compile(r"\p{L}[\p{L}\p{M}'\u2019]*+")


def find_faults(source: Marked, result: Marked, languages: Languages) -> Iterator[Fault]:
    if source.spans or result.spans or not (word := _ONE_WORD.fullmatch(source.text)):
        return
    found = list(_WORD.finditer(result.text))
    words = [one[0] for one in found[:MOST_WORDS]]
    once = list(dict.fromkeys(min((other for other in words if _are_twins(one, other)), key=len) for one in words))
    if len(once) < len(words):
        term = " ".join([one for one in once if len(one) > 3 or not languages.target.is_common(one)] or once[-1:])
        term = languages.target.capitalised(term) if found[0][0][0].isupper() else term
        yield Fault("a single word is translated twice", 1, (Edit(found[0].start(), found[-1].end(), term),))
    elif len(found) > 2 + len(word[1]) // LETTERS_PER_WORD:
        yield Fault("a single word has become a sentence")
    elif words == [word[1]] and languages.source.capitalises_nouns and not languages.target.is_known(word[1]):
        yield Fault("the word is copied, which is right only for a name", 0)


def _are_twins(first: str, second: str) -> bool:
    return first == second or shared_start(first, second) >= max(3, min(len(first), len(second)) - 2)
