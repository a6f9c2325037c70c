"""How often the model of `examples/phrase_table.sh` prefers a held-out phrase's true translation to a random one.

The random one is another held-out pair's target with as many words, so fluency alone would win half the time.
"""

import argparse
import random
from collections import defaultdict
from pathlib import Path

from tables import print_table

from gtrans_plugin import Scorer
from gtrans_plugin.text.lines import read_aligned


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    run = parser.parse_args().runs / "phrases"
    pairs = list(read_aligned(run / "text/test.source", run / "text/test.target"))
    true, by_length = set(pairs), defaultdict(list)
    for _, target in pairs:
        by_length[len(target.split())].append(target)
    draw, triples = random.Random(1), []
    for source, target in pairs:
        if wrong := [other for other in by_length[len(target.split())] if (source, other) not in true]:
            triples.append((source, target, draw.choice(wrong)))

    scorer = Scorer(run / "data", run / "checkpoints/checkpoint_best.pt")
    sources, targets, others = (list(column) for column in zip(*triples, strict=True))
    rows = []
    for name, given in (("its own", sources), ("shuffled", draw.sample(sources, len(sources)))):
        scores = zip(scorer.log_probs(targets, given), scorer.log_probs(others, given), strict=True)
        rows.append([name, len(triples), f"{sum(right > wrong for right, wrong in scores) / len(triples):.1%}"])
    print_table(["Source", "Pairs", "The true translation wins"], rows)


if __name__ == "__main__":
    main()
