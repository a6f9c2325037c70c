"""Extra training pairs that teach a model to copy placeholders to the right place.

A corpus has few links and tags of its own, so words that translate each other are replaced or marked on both sides.
"""

import random
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ..text.placeholders import PLACEHOLDERS, set_off
from ..text.words import TOKEN

SHARE = 0.1  # examples for each training pair
SAMPLE = 30_000  # pairs that the words' links are learned from, and the most examples
MAX_TOKENS = 60  # in a sampled side
MIN_DICE = 0.25
COMMON = 0.05  # a word in more of the sentences than this is grammar, not a name or a term

Pair = Sequence[str]
Range = tuple[int, int]  # of characters


class PlaceholderExamples:
    """Makes examples from an even sample of the pairs that pass through `watch`. A corpus always gives the same."""

    def __init__(self) -> None:
        self.random = random.Random(1)
        self.sample: list[Pair] = []
        self.watched = 0

    def watch(self, pairs: Iterable[Pair]) -> Iterator[Pair]:
        for pair in pairs:
            self.watched += 1
            if len(self.sample) < SAMPLE:
                self.sample.append(pair)
            elif (place := self.random.randrange(self.watched)) < SAMPLE:
                self.sample[place] = pair
            yield pair

    def __iter__(self) -> Iterator[Pair]:
        pairs = [pair for pair in self.sample if all(0 < len(TOKEN.findall(side)) <= MAX_TOKENS for side in pair)]
        if not pairs:
            return
        lexicon, wanted = Lexicon(pairs), round(SHARE * self.watched)
        for index in self.random.sample(range(len(pairs)), len(pairs)):
            if wanted and (links := lexicon.links(index)):
                wanted -= 1
                yield self._example(pairs[index], links)

    def _example(self, pair: Pair, links: list[tuple[Range, Range]]) -> Pair:
        """Up to three links are each replaced like a name, wrapped like a tag's text, or followed like an emoji."""
        chosen = self.random.sample(links, min(len(links), self.random.choice([1, 1, 2, 2, 3])))
        symbols = self.random.sample(PLACEHOLDERS, 2 * len(chosen))
        kinds = self.random.choices(["replace", "wrap", "follow"], [6, 3, 1], k=len(chosen))
        sides = []
        for side, text in enumerate(pair):
            edits = zip((link[side] for link in chosen), kinds, symbols[::2], symbols[1::2], strict=True)
            for (start, end), kind, first, second in sorted(edits, reverse=True):
                before, words, after = text[:start], text[start:end], text[end:]
                if kind == "replace":
                    text = before + first + after
                else:
                    opening = set_off(before, first, words) if kind == "wrap" else ""
                    text = before + opening + words + set_off(words, second, after) + after
            sides.append(text)
        return sides


class Lexicon:
    """Tells how surely two words translate each other, by Dice's coefficient over the sentences that hold them."""

    def __init__(self, pairs: Sequence[Pair]) -> None:
        self.pairs = pairs
        numbers: dict[str, int] = {}
        self.words = [
            [
                np.array([numbers.setdefault(word.lower(), len(numbers)) for word in TOKEN.findall(side)])
                for side in pair
            ]
            for pair in pairs
        ]
        self.size = len(numbers)
        self.is_word = np.array([word[0].isalnum() for word in numbers])
        distinct = [[np.unique(side) for side in pair] for pair in self.words]
        self.counts = [np.bincount(np.concatenate(side), minlength=self.size) for side in zip(*distinct, strict=True)]
        together = np.concatenate([self._keys(*pair).ravel() for pair in distinct])
        self.keys, self.together = np.unique(together, return_counts=True)

    def _keys(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        return source[:, None] * self.size + target

    def links(self, index: int) -> list[tuple[Range, Range]]:
        """Returns the stretches of text in one pair that are each other's best match. They do not overlap."""
        sides = source, target = self.words[index]
        together = self.together[np.searchsorted(self.keys, self._keys(source, target))]
        dice = 2 * together / (self.counts[0][source, None] + self.counts[1][target])
        dice = np.where(source[:, None] == target, 1.1, dice * (together > 1))  # a name or a number is itself
        usable = [
            self.is_word[words] & (counts[words] <= max(COMMON * len(self.pairs), 50)) & _occurs_once(words)
            for words, counts in zip(sides, self.counts, strict=True)
        ]
        best_target, best_source = dice.argmax(axis=1), dice.argmax(axis=0)
        tokens = [[found.span() for found in TOKEN.finditer(side)] for side in self.pairs[index]]
        return [
            (
                _stretch(tokens[0], i, usable[0] & (best_target == j) & (dice[:, j] >= dice[i, j] / 2)),
                _stretch(tokens[1], j, usable[1] & (best_source == i) & (dice[i] >= dice[i, j] / 2)),
            )
            for i, j in enumerate(best_target.tolist())
            if best_source[j] == i and usable[0][i] and usable[1][j] and dice[i, j] >= MIN_DICE
        ]


def _occurs_once(words: np.ndarray) -> np.ndarray:
    return (words[:, None] == words).sum(axis=1) == 1


def _stretch(tokens: list[Range], middle: int, belongs: np.ndarray) -> Range:
    """Widens a token by its neighbours that have the same match, as a compound's translation has."""
    first = last = middle
    while first > 0 and belongs[first - 1]:
        first -= 1
    while last + 1 < len(tokens) and belongs[last + 1]:
        last += 1
    return tokens[first][0], tokens[last][1]
