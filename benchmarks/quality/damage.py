"""Damages a third of a parallel corpus in the ways that real ones are, and remembers where."""

import bisect
import html
import math
import random
from collections.abc import Sequence
from html.entities import codepoint2name

Pair = tuple[str, str]

# Each kind's share of the damage, and its shortest and longest stretch. Lengths are drawn evenly on a log scale.
KINDS = {
    "shifted": (0.4, 5, 500),
    "swapped": (0.15, 1, 200),
    "wrong language": (0.15, 1, 200),
    "mojibake": (0.15, 1, 200),
    "entities": (0.075, 1, 200),
    "duplicate": (0.075, 1, 200),
}
SHIFTS = (1, 1, 1, -1, -1, -1, 2, -2)


class Damage:
    """`pairs` is the damaged corpus, and `kinds` names each pair's damage, or is None."""

    def __init__(self, clean: Sequence[Pair], foreign: Sequence[Sequence[str]], seed: int) -> None:
        """`foreign` holds sentences for each of some third languages."""
        self.random = random.Random(seed)
        self.foreign = [sorted(sentences, key=len) for sentences in foreign]
        self.pairs = list(clean)
        self.kinds: list[str | None] = [None] * len(clean)
        is_taken = bytearray(len(clean))
        for kind, (share, shortest, longest) in KINDS.items():
            wanted = round(share * len(clean) / 3)
            for _ in range(len(clean)):
                length = round(math.exp(self.random.uniform(math.log(shortest), math.log(longest))))
                length = min(length, max(wanted, shortest))
                start = self.random.randrange(length, len(clean) - length) if len(clean) > 2 * length else 0
                if wanted <= 0:
                    break
                if start and not any(is_taken[start : start + length]):
                    is_taken[start : start + length] = b"\1" * length
                    for row, pair in enumerate(self._damaged(kind, start, length), start):
                        if kind == "shifted" or pair != self.pairs[row]:
                            self.pairs[row], self.kinds[row] = pair, kind
                            wanted -= 1

    def _damaged(self, kind: str, start: int, length: int) -> list[Pair]:
        pairs, choose = self.pairs[start : start + length], self.random.choice
        if kind == "shifted":  # a line is lost at one end of the stretch, and turns up at the other
            shift = choose(SHIFTS)
            return [(source, pairs[(row + shift) % length][1]) for row, (source, _) in enumerate(pairs)]
        if kind == "swapped":
            return [(target, source) for source, target in pairs]
        if kind == "duplicate":
            earlier = self.random.randrange(start - length + 1)
            return self.pairs[earlier : earlier + length]
        if kind == "wrong language":
            sentences, side = choose(self.foreign), choose((0, 1))
            others = [self._of_like_length(sentences, pair[side]) for pair in pairs]
            return [(a, other) if side else (other, b) for (a, b), other in zip(pairs, others, strict=True)]
        change = choose((_as_windows_1252, _as_latin_1) if kind == "mojibake" else (html.escape, _with_named_letters))
        first, second = choose(((change, change), (change, str), (str, change)))
        return [(first(source), second(target)) for source, target in pairs]

    def _of_like_length(self, sentences: Sequence[str], sentence: str) -> str:
        place = bisect.bisect(sentences, len(sentence), key=len) + self.random.randint(-20, 20)
        return sentences[min(max(place, 0), len(sentences) - 1)]


def _as_latin_1(text: str) -> str:
    return text.encode().decode("latin-1")


def _as_windows_1252(text: str) -> str:
    return "".join(bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in text.encode())


def _with_named_letters(text: str) -> str:
    return "".join(f"&{codepoint2name[ord(one)]};" if ord(one) in codepoint2name else one for one in text)
