"""BLEU in each direction for two models of `examples/multilingual.sh`, and the language that they wrote.

A line's language is the one whose training text makes its words likeliest.
"""

import argparse
import math
from collections import Counter

from sacrebleu.metrics import BLEU

from gtrans_plugin.text.lines import read_lines

from .. import inputs
from ..paths import RUNS
from ..store import Store

TABLES = {
    "multilingual": """Both tiny models of `examples/multilingual.sh` train for the same 1,400 updates, less than one
        pass over the six directions of Multi30k, with one seed. BLEU is on test 2016, and a line's language is told by
        its words."""
}
MODELS = {"post-ln": "post-LN", "paper": "GTrans, the paper's form"}
PAIRS = (("de", "en"), ("fr", "en"), ("cs", "en"), ("en", "de"), ("en", "fr"), ("en", "cs"))


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    for model in MODELS:
        inputs.recipe(RUNS / f"multilingual-{model}/test.en-cs", "multilingual", model, "--fp32")
    text = RUNS / "multilingual-paper/text"
    counts = {side: Counter(" ".join(read_lines(text / f"train.{side}")).split()) for side in ("en", "de", "fr", "cs")}
    totals = {side: words.total() for side, words in counts.items()}

    def language(line: str) -> str:
        return max(counts, key=lambda side: sum(math.log((counts[side][w] + 0.1) / totals[side]) for w in line.split()))

    rows = []
    for model, title in MODELS.items():
        scores, right = [], []
        for source, target in PAIRS:
            lines = list(read_lines(RUNS / f"multilingual-{model}/test.{source}-{target}"))
            scores.append(BLEU().corpus_score(lines, [list(read_lines(text / f"test_2016_flickr.{target}"))]).score)
            right += [language(line) == target for line in lines]
        scores.append(sum(scores) / len(scores))
        rows.append([title, *(f"{score:.2f}" for score in scores), f"{sum(right):,} of {len(right):,}"])
    header = ["BLEU", *map("-".join, PAIRS), "Mean", "In the language asked for"]
    Store.of(__file__, TABLES).record("multilingual", header, rows)


if __name__ == "__main__":
    main()
