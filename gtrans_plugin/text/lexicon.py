"""What a model knows of one language's words: which it has met often, and how they are usually written."""

import math
from functools import cached_property, lru_cache

from .casing import Casing
from .codec import Codec
from .symbols import SPECIAL

COMMON_SUBWORDS = 400  # of both languages, if they share the vocabulary
STEM = 5  # letters that the forms of a word are taken to share
LETTERS_IN_SCRAPS = 2.4  # the subwords of a word that training lacked have no more on average
SPELLED_OUT = 0.7  # subwords for each letter, at which a model reads a word letter by letter
DOTTED_I = ("tr", "az")  # their `i` keeps its dot in capitals, and their `I` has none in lower case
NOUNS_IN_CAPITALS = ("de", "lb")


class Lexicon:
    """It answers from the folder's `Casing`. Without one, a word's subwords tell how familiar it is."""

    def __init__(self, codec: Codec, language: str | None, casing: Casing | None) -> None:
        self.codec, self.language, self.casing = codec, language, casing
        self._forms = {word.casefold(): word for word in casing.words} if casing else {}
        self._capitals = frozenset(casing.capitals if casing else ())
        self._stems = {key[:STEM] for key in self._forms}
        self.usual = lru_cache(2**16)(self._usual)
        self.subwords = lru_cache(2**16)(self._subwords)

    @property
    def capitalises_nouns(self) -> bool:
        return self.language in NOUNS_IN_CAPITALS

    @cached_property
    def characters(self) -> frozenset[str]:
        """Those of the vocabulary's subwords."""
        return frozenset(self.codec.decode(range(len(SPECIAL), len(self.codec.dictionary.count))) + " ")

    @cached_property
    def has_capitals(self) -> bool:
        """False for a model that was trained on text in lower case."""
        return any(map(str.isupper, self.characters))

    @cached_property
    def expects_first_capital(self) -> bool:
        return self.has_capitals and not (self.casing and self.casing.starts_in_lower_case)

    def can_spell(self, text: str) -> bool:
        return not self.codec.folds(text) if self.characters.issuperset(text) else self.codec.can_spell(text)

    def lower(self, text: str) -> str:
        return (text.replace("I", "\u0131").replace("İ", "i") if self.language in DOTTED_I else text).lower()

    def upper(self, text: str) -> str:
        return (text.replace("i", "İ") if self.language in DOTTED_I else text).upper()

    def capitalised(self, word: str) -> str:
        return self.upper(word[:1]) + word[1:]

    def is_known(self, word: str) -> bool:
        """Whether training had the word often enough to learn it, in any case."""
        if self.casing:
            return self.lower(word).casefold() in self._forms
        return len(self.subwords(self.usual(word))) <= 1 + len(word) // 8

    def has_the_form(self, word: str) -> bool:
        """Whether training had the word often, and mostly written just so."""
        return self._forms.get(word.casefold()) == word

    def is_strange(self, word: str) -> bool:
        """Whether training had neither the word nor, it seems, another form of it."""
        if self.casing:
            key = self.lower(word).casefold()
            return key not in self._forms and key[:STEM] not in self._stems
        return all(len(form) <= LETTERS_IN_SCRAPS * len(self.subwords(form)) for form in (word, self.usual(word)))

    def is_known_in_capitals(self, word: str) -> bool:
        return word in self._capitals or len(self.subwords(word)) < SPELLED_OUT * len(word)

    def is_common(self, word: str) -> bool:
        """Whether it is among the commonest words in lower case, such as an article or a pronoun."""
        ids = self.subwords(self.lower(word))
        return len(ids) == 1 and self._count(ids[0]) >= self._common_count and self.usual(word).islower()

    def _usual(self, word: str) -> str:
        """The form that the word most likely has within an ordinary sentence."""
        lower = self.lower(word)
        if not self.has_capitals:
            return lower
        if known := self._forms.get(lower.casefold()):
            return known
        spellings = dict.fromkeys([lower, lower.replace("ss", "ß")] if self.language == "de" else [lower])
        forms = [form for one in spellings for form in (one, self.capitalised(one))]
        # A word that is one subword in both cases is in capitals only where it starts a sentence.
        return next((form for form in forms if len(self.subwords(form)) == 1), None) or min(forms, key=self._surprise)

    def _subwords(self, word: str) -> list[int]:
        return self.codec.encode([word])[0][:-1]

    def _surprise(self, word: str) -> float:
        ids = self.subwords(word)
        if self.codec.dictionary.unk() in ids:
            return math.inf
        return sum(math.log(self._total / (self._count(one) + 1)) for one in ids)

    def _count(self, index: int) -> int:
        return self.codec.dictionary.count[index]

    @cached_property
    def _total(self) -> int:
        return sum(self.codec.dictionary.count) + len(self.codec.dictionary.count)

    @cached_property
    def _common_count(self) -> int:
        return sorted(self.codec.dictionary.count, reverse=True)[:COMMON_SUBWORDS][-1]
