"""How often the model of `examples/phrase_table.sh` prefers a held-out phrase's true translation to a random one.

The random one is another held-out pair's target with as many words, so fluency alone would win half the time.
"""

import argparse
import random
from collections import defaultdict

from gtrans_plugin import Scorer
from gtrans_plugin.text.lines import read_aligned

from .. import inputs
from ..paths import RUNS, public_corpus
from ..store import Store

TABLES = {
    "phrases": """`examples/phrase_table.sh` trains on a French-English table of 41,915 entries from Moses's regression
        tests, and holds out one source phrase in 40. Each true target is compared with a wrong one of the same length.
        The shuffled sources are a control."""
}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    run, table = RUNS / "phrases", public_corpus("phrase-table") / "fr-en.phrase-table.gz"
    inputs.recipe(run / "scored.phrase-table.gz", "phrase_table", table, run, "--fp32")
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
    Store.of(__file__, TABLES).record("phrases", ["Source", "Pairs", "The true translation wins"], rows)


if __name__ == "__main__":
    main()
