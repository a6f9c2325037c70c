"""Finds swapped sides and sentences in another language.

The corpus's two sides teach what each looks like, so this works for any languages. The identifier, which is slow, sees
only a sample and the sentences that are unlike their side.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from ...text.identifier import NO_LANGUAGE, SURE, UNLIKELY, identify, label_of
from ..scripts import count_scripts, main_script, script_of
from ..seen import sentence_key
from .features import KINDS, MOST_CHARACTERS, byte_grams
from .spool import Block

SPELLING_CHARACTERS = 500_000  # of each side, from which the difference between the sides is learned
IDENTIFIED_CHARACTERS = 120_000  # of each side
LEAST_DIFFERENCE = 0.5  # in nats a piece; sides that differ less are in one language, as a summary and its text are
SWAP_EVIDENCE = 20  # in nats
UNUSUAL_SHARE = 0.05  # of a side's own sentences, which the identifier then sees
LEAST_LETTERS = 10  # fewer tell no language
USUAL_SCRIPT = 0.1  # a script is a side's own if this share of its sentences is in it
LEAST_SENTENCES = 20  # fewer do not show what a side looks like

_WORD = re.compile(r"(?<![%\w])[^\W\d_]{3,}")  # and no unit or format field


def _thinned(pairs: list[tuple[str, str]], characters: int) -> list[tuple[str, str]]:
    total = sum(len(source) + len(target) for source, target in pairs)
    return pairs[:: 1 + total // (2 * characters)]


class Side:
    """What one side's sentences look like, and which languages the identifier takes them for."""

    def __init__(self, label: str | None, sentences: Sequence[str], guesses: Sequence[dict[str, float]]) -> None:
        best = np.array([next(iter(guess)) for guess in guesses])
        commonest = Counter(best.tolist()).most_common(1)[0][0]
        # A dialect or a transliteration may bear the code of a language that the identifier knows in another form.
        self.is_known = label is not None and np.mean(best == label) >= 0.2
        home: str = label if label and self.is_known else commonest
        self.mistaken_for = None
        if label and len(guesses) >= LEAST_SENTENCES:
            chance, rival = (np.mean([guess[one] for guess in guesses]) for one in (label, commonest))
            self.mistaken_for = commonest if chance < UNLIKELY / 4 and rival > SURE else None

        scripts = Counter(filter(None, (main_script(sentence[:MOST_CHARACTERS]) for sentence in sentences)))
        self._scripts = {script for script, count in scripts.items() if count >= USUAL_SCRIPT * scripts.total()}

        grams, is_home = byte_grams(sentences), best == home
        counts = grams.counts(is_home)
        self._is_familiar = counts > 0
        # A sentence of the sample must not vouch for itself.
        familiarity = grams.sums(counts[grams.kinds] > is_home[grams.rows]) / np.maximum(grams.sizes(), 1)
        self._least_familiarity = np.quantile(familiarity[is_home], UNUSUAL_SHARE)
        is_usual = familiarity >= self._least_familiarity
        self._lookalikes = {home} | {
            one
            for one, count in Counter(best[is_usual].tolist()).items()
            if count >= max(2, 0.01 * len(best), np.sum(best == one) / 2)
        }

    def is_foreign(self, sentences: Sequence[str], translations: Sequence[str]) -> NDArray[np.bool_]:
        """Tells for each sentence whether it is both unlike its side and identified as another language."""
        grams = byte_grams(sentences)
        found = grams.sums(self._is_familiar[grams.kinds]) < self._least_familiarity * grams.sizes()
        for row in np.flatnonzero(found).tolist():
            found[row] = self._is_identified_as_other(_own_words(sentences[row], translations[row]))
        return found

    def is_in_other_script(self, sentences: Sequence[str], translations: Sequence[str]) -> NDArray[np.bool_]:
        """Tells for each sentence whether it has a word of its own, but no letter in a script of its side."""
        found = np.array([self._scripts.isdisjoint(map(script_of, sentence)) for sentence in sentences])
        for row in np.flatnonzero(found).tolist():
            known = sentence_key(translations[row])
            words = (word for word in _WORD.findall(sentences[row]) if count_scripts(word))
            found[row] = bool(self._scripts) and any(sentence_key(word) not in known for word in islice(words, 100))
        return found

    def _is_identified_as_other(self, text: str) -> bool:
        if sum(map(str.isalpha, text)) < LEAST_LETTERS:
            return False
        guess = identify(text)
        best, chance = next(iter(guess.items()))
        own = sum(guess[one] for one in self._lookalikes)
        return own < UNLIKELY * chance and (self.is_known or chance > SURE) and best != NO_LANGUAGE


def _own_words(sentence: str, translation: str) -> str:
    """Names, titles and quotations that both sides share say nothing about either's language."""
    shared = set(map(sentence_key, translation[:MOST_CHARACTERS].split()))
    return " ".join(word for word in sentence[:MOST_CHARACTERS].split() if sentence_key(word) not in shared)


class Sides:
    """Learns from a sample of a corpus which side is which."""

    def __init__(self, sample: Sequence[Block], languages: tuple[str, str]) -> None:
        pairs = [pair for block in sample for pair in zip(block.sources, block.targets, strict=True) if all(pair)]
        pairs = _thinned([pair for pair in pairs if pair[0] != pair[1]], SPELLING_CHARACTERS)
        self._odds = _source_odds(pairs) if len(pairs) >= LEAST_SENTENCES else np.zeros(KINDS)
        self.differ = bool(self._odds.any())
        self.is_reversed = False
        self.sides: list[Side] = []
        if not pairs:
            return
        pairs = _thinned(pairs, IDENTIFIED_CHARACTERS)
        is_minority = self._looks_swapped(*zip(*pairs, strict=True))
        pairs = [pair[::-1] if swapped else pair for pair, swapped in zip(pairs, is_minority, strict=True)]
        columns = list(zip(*pairs, strict=True))
        labels, guesses = list(map(label_of, languages)), [list(map(identify, column)) for column in columns]
        if self._is_reversed(labels, guesses):
            self.is_reversed = True
            columns.reverse()
            guesses.reverse()
        if len(pairs) >= LEAST_SENTENCES:
            self.sides = list(map(Side, labels, columns, guesses))

    def swapped(self, block: Block) -> NDArray[np.bool_]:
        """Tells for each pair whether its source is in the target's place."""
        return self._looks_swapped(block.sources, block.targets) != self.is_reversed

    def _looks_swapped(self, sources: Sequence[str], targets: Sequence[str]) -> NDArray[np.bool_]:
        """Compares with most of the corpus. Each side must look like the other, or only one is in a wrong language."""
        source, target = (grams.sums(self._odds[grams.kinds]) for grams in map(byte_grams, (sources, targets)))
        return (source < 0) & (target > 0) & (target - source > SWAP_EVIDENCE)

    @staticmethod
    def _is_reversed(labels: list[str | None], guesses: list[list[dict[str, float]]]) -> bool:
        """A known language is found on the other side, and none on its own."""
        chances = [
            [np.mean([guess[label] for guess in guesses[one]]) for one in (side, 1 - side)]
            for side, label in enumerate(labels)
            if label
        ]
        return (
            bool(chances)
            and any(other > 0.25 for _, other in chances)
            and all(own < max(other / 5, UNLIKELY) for own, other in chances)
        )


def _source_odds(pairs: Sequence[tuple[str, str]]) -> NDArray[np.float64]:
    """Returns how much likelier each kind of piece is in a source than in a target, as a logarithm."""
    sources, targets = map(byte_grams, zip(*pairs, strict=True))

    def learn(straight: NDArray[np.bool_], swapped: NDArray[np.bool_]) -> NDArray[np.float64]:
        first = sources.counts(straight) + targets.counts(swapped)
        second = targets.counts(straight) + sources.counts(swapped)
        mean = (first.sum() + second.sum()) / 2
        return np.log((first * mean / max(first.sum(), 1) + 1) / (second * mean / max(second.sum(), 1) + 1))

    def leaning(odds: NDArray[np.float64]) -> NDArray[np.float64]:
        source, target = (side.sums(odds[side.kinds]) / np.maximum(side.sizes(), 1) for side in (sources, targets))
        return source - target

    # Each half is judged by what the other taught, so that no pair confirms its own direction.
    is_even = np.arange(len(pairs)) % 2 == 0
    leanings = np.ones(len(pairs))
    for is_teacher in (is_even, ~is_even) * 3:
        found = leaning(learn(is_teacher & (leanings >= 0), is_teacher & (leanings < 0)))
        leanings = np.where(is_teacher, leanings, found)
    if np.median(np.abs(leanings)) < LEAST_DIFFERENCE:
        return np.zeros(KINDS)
    if np.median(leanings) < 0:
        leanings = -leanings
    return learn(leanings >= 0, leanings < 0)
