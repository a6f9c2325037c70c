"""BLEU in each direction for the two models of `examples/multilingual.sh`, and the language that they wrote.

A line's language is the one whose training text makes its words likeliest.
"""

import argparse
import math
from collections import Counter
from pathlib import Path

from sacrebleu.metrics import BLEU
from tables import print_table

from gtrans_plugin.text.lines import read_lines

MODELS = ("post-ln", "gtrans")
PAIRS = (("de", "en"), ("fr", "en"), ("cs", "en"), ("en", "de"), ("en", "fr"), ("en", "cs"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    runs = parser.parse_args().runs
    text = runs / "multilingual-gtrans/text"
    counts = {side: Counter(" ".join(read_lines(text / f"train.{side}")).split()) for side in ("en", "de", "fr", "cs")}
    totals = {side: words.total() for side, words in counts.items()}

    def language(line: str) -> str:
        return max(counts, key=lambda side: sum(math.log((counts[side][w] + 0.1) / totals[side]) for w in line.split()))

    rows = []
    for model in MODELS:
        scores, right = [], []
        for source, target in PAIRS:
            lines = list(read_lines(runs / f"multilingual-{model}/test.{source}-{target}"))
            scores.append(BLEU().corpus_score(lines, [list(read_lines(text / f"test_2016_flickr.{target}"))]).score)
            right += [language(line) == target for line in lines]
        scores.append(sum(scores) / len(scores))
        rows.append([model, *(f"{score:.2f}" for score in scores), f"{sum(right):,} of {len(right):,}"])
    print_table(["BLEU", *map("-".join, PAIRS), "Mean", "In the language asked for"], rows)


if __name__ == "__main__":
    main()
