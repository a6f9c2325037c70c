"""Text to a fairseq dictionary's ids, and back."""

from collections.abc import Iterable
from typing import Any

from .folding import is_changed_by_folding
from .lines import tidy
from .placeholders import PLACEHOLDERS
from .tokenizers import Tokenizer


class Codec:
    """`dictionary` is fairseq's, or `Symbols` where there is no fairseq."""

    def __init__(self, tokenizer: Tokenizer, dictionary: Any) -> None:
        self.tokenizer = tokenizer
        self.dictionary = dictionary
        self._to_dictionary = [dictionary.index(symbol) for symbol in tokenizer.symbols]
        known = dictionary.indices
        self._to_tokenizer = {known[symbol]: own for own, symbol in enumerate(tokenizer.symbols) if symbol in known}

    @property
    def has_placeholders(self) -> bool:
        return PLACEHOLDERS[-1] in self.dictionary.indices

    def folds(self, text: str) -> bool:
        """Whether the tokeniser would read something else, as NFKC reads `106` for `10⁶`."""
        return self.tokenizer.normalization == "nfkc" and is_changed_by_folding(text)

    def can_spell(self, text: str) -> bool:
        """Whether the ids give the text back."""
        return not self.folds(text) and self.dictionary.unk() not in self.encode([text])[0]

    def encode(self, lines: list[str], threads: int = 1) -> list[list[int]]:
        """The ids of tidy lines, each with the end of sentence."""
        translate, eos = self._to_dictionary.__getitem__, self.dictionary.eos()
        return [[*map(translate, ids), eos] for ids in self.tokenizer.encode(lines, threads)]

    def encode_words(self, words: list[str]) -> tuple[list[int], list[int]]:
        """A sentence's ids with its end, and the place after each word. A word with no id gets the unknown one."""
        ids: list[int] = []
        ends = []
        # A byte-level tokeniser marks the start of a word by its space, which a sentence's first word lacks.
        for own in self.encode([f" {tidy(word)}" if place else tidy(word) for place, word in enumerate(words)]):
            ids += own[:-1] or [self.dictionary.unk()]
            ends.append(len(ids))
        return [*ids, self.dictionary.eos()], ends

    def decode(self, ids: Iterable[int]) -> str:
        """Symbols that a task added, such as language tags, are left out."""
        return tidy(self.tokenizer.decode([self._to_tokenizer[one] for one in ids if one in self._to_tokenizer]))

    def whole_words(self) -> list[str]:
        """The words that are one token each, commonest first."""
        dictionary = self.dictionary
        ids = sorted(range(dictionary.nspecial, len(dictionary)), key=lambda index: -dictionary.count[index])
        words = [self.decode([index]) for index in ids]
        return [word for word, index, own in zip(words, ids, self.encode(words), strict=True) if own[:-1] == [index]]
