"""Bits per character of an n-gram model on Multi30k's English, the baseline for `examples/language_model.sh bytenet`.

It is interpolated Kneser-Ney. Like the network, it sees one line at a time and predicts each line's end.
"""

import argparse
import math
from collections import Counter

from .. import inputs
from ..store import Store

TABLES = {
    "character-ngrams": """Bits per character of interpolated Kneser-Ney on Multi30k's English, one line at a time, on
        test 2016. The discount is chosen on the validation set."""
}
EDGE = "\n"


class KneserNey:
    def __init__(self, lines: list[str], order: int) -> None:
        self.order = order
        counts = Counter(gram for line in lines for gram in self.grams(line))
        # From unigrams up: each gram's count, each context's total, and its number of kinds.
        self.levels: list[tuple[Counter[str], ...]] = []
        for _ in range(order):
            totals: Counter[str] = Counter()
            for gram, count in counts.items():
                totals[gram[:-1]] += count
            self.levels.insert(0, (counts, totals, Counter(gram[:-1] for gram in counts)))
            counts = Counter(gram[1:] for gram in counts)  # lower orders count the contexts that a gram continues

    def grams(self, line: str) -> list[str]:
        padded = EDGE * (self.order - 1) + line + EDGE
        return [padded[start : start + self.order] for start in range(len(line) + 1)]

    def probability(self, gram: str, discount: float) -> float:
        result = 1 / (len(self.levels[0][0]) + 1)  # one more, for an unseen character
        for size, (counts, totals, kinds) in enumerate(self.levels, start=1):
            context = gram[-size:-1]
            if context in totals:
                own = max(counts[gram[-size:]] - discount, 0)
                result = (own + discount * kinds[context] * result) / totals[context]
        return result

    def bits(self, lines: list[str], discount: float) -> float:
        grams = [gram for line in lines for gram in self.grams(line)]
        return -sum(math.log2(self.probability(gram, discount)) for gram in grams) / len(grams)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    train, valid, test = (inputs.sentences(split)[1] for split in ("train", "val", "test_2016_flickr"))
    rows = []
    for order in (5, 13):
        model = KneserNey(train, order)
        _, discount = min((model.bits(valid, discount), discount) for discount in (0.7, 0.8, 0.9, 0.95))
        rows.append([f"Kneser-Ney {order}-grams", f"{model.bits(test, discount):.3f}"])
    Store.of(__file__, TABLES).record("character-ngrams", ["Model", "Bits per character"], rows)


if __name__ == "__main__":
    main()
