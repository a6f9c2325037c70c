"""Bits per character of an n-gram model on Multi30k's English, the baseline for `examples/language_model.sh bytenet`.

It is interpolated Kneser-Ney. Like the network, it sees one line at a time and predicts each line's end.
"""

import argparse
import math
from collections import Counter
from pathlib import Path

from tables import print_table

from gtrans_plugin.text.lines import read_lines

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
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    text = parser.parse_args().runs / "multi30k/text"
    train, valid, test = (list(read_lines(text / f"{name}.en")) for name in ("train", "val", "test_2016_flickr"))
    rows = []
    for order in (5, 9, 13, 17):
        model = KneserNey(train, order)
        on_valid, discount = min((model.bits(valid, discount), discount) for discount in (0.7, 0.8, 0.9, 0.95))
        rows.append([order, discount, f"{on_valid:.3f}", f"{model.bits(test, discount):.3f}"])
    print_table(["Order", "Discount, chosen on validation", "Validation", "Test"], rows)


if __name__ == "__main__":
    main()
