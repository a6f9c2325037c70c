"""What a column's name, a record's key or a TMX tag says of the text under it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from langcodes import Language

from ..text.lines import tidy
from .languages import Fit, by_code, by_name, by_stem, fit, is_literal, qualified

SOURCE_NAMES = """source src original orig input msgid quelle quell ausgangs origen originale origem bron
    оригинал исходный источник 原文 源文 源语言 원문 الأصل"""
TARGET_NAMES = """target tgt trg translation translated output msgstr ziel übersetzung cible traduction destino
    traducción traduzione tradução vertaling doel перевод 译文 譯文 翻译 翻譯 目标语言 訳文 翻訳
    번역 번역문 الترجمة ترجمه"""
SIDES = dict.fromkeys(SOURCE_NAMES.split(), 0) | dict.fromkeys(TARGET_NAMES.split(), 1)
FILLER = re.compile("(text|string|sentence|segment|term|phrase|word)s?$", re.IGNORECASE)
WORD_BREAK = re.compile(r"[\s_()\[\]/:,-]+|(?<=\w)\.(?=\w)|(?<=[a-z]{2})(?=[A-Z])")
MAX_LENGTH = 60
MAX_WORDS = 5


@dataclass(frozen=True)
class Label:
    text: str
    named: frozenset[Language] = frozenset()  # it says nothing but one of these, as `German (Germany)` or `text_de`
    mentioned: frozenset[Language] = frozenset()  # one of its words stands for these
    side: int | None = None  # 0 if it only says `source` or the like, and 1 if `target`

    @property
    def is_bare_code(self) -> bool:
        """Such a label may as well be a word: `hi`, `no`, `cat`."""
        return len(self.text) <= 3 and self.text.isascii()

    def fit(self, wanted: str) -> Fit:
        if is_literal(self.text, wanted):
            return Fit.LITERAL
        best = max((fit(language, wanted) for language in self.named), default=Fit.NONE)
        return best or (Fit.MENTIONED if not self.named and self.mentions(wanted) else Fit.NONE)

    def mentions(self, wanted: str) -> bool:
        return any(fit(language, wanted) for language in self.named | self.mentioned)


@lru_cache(maxsize=1024)
def read_label(cell: str) -> Label:
    text = tidy(cell).strip('"#: ') if len(cell) <= MAX_LENGTH else ""
    words = [word for word in WORD_BREAK.split(text) if word]
    if not words or len(words) > MAX_WORDS:
        return Label(text)
    bare = [word for word in (FILLER.sub("", word) for word in words) if word]
    sides = {SIDES[word.casefold()] for word in bare if word.casefold() in SIDES}
    bare = [word for word in bare if word.casefold() not in SIDES]
    if not bare:  # a filler alone is the source, as in the header `Term,Translation`
        return Label(text, side=max(sides, default=0))
    has_spaces = " " in text
    mentioned = [by_stem(word) | (frozenset() if has_spaces else by_code(word)) for word in bare]
    named = by_name(text) | _named(bare, has_spaces)
    return Label(text, named, frozenset() if text[-1] in ".!?" else frozenset().union(*mentioned))


def best_places(labels: Sequence[Label], languages: tuple[str, str]) -> list[list[int]]:
    """For each language, the places of the labels that fit it best, and that fit it better than the other."""
    fits = [[label.fit(language) for label in labels] for language in languages]
    places = []
    for own, other in (fits, fits[::-1]):
        claims = {place: own[place] for place in range(len(labels)) if own[place] > other[place]}
        places.append([place for place, claim in claims.items() if claim == max(claims.values())])
    return places


def _named(words: list[str], has_spaces: bool) -> frozenset[Language]:
    """A name or a code, and then a region or a script. `it is` and `de la` are no codes."""
    for end in range(len(words), 0, -1):
        languages, rest = by_name(" ".join(words[:end])), words[end:]
        if end == 1 and not (has_spaces and any(map(str.islower, rest))):
            languages |= by_code(words[0])
        if found := frozenset(filter(None, (qualified(language, rest) for language in languages))):
            return found
    return frozenset()
