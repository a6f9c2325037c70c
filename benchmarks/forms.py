"""`gtrans_v2_tiny` against post-LN, pre-LN and Admin, with the same layers and no more training time.

A run whose scores are in benchmarks/forms.json is not trained again: delete it there to repeat it.
"""

import argparse
import fcntl
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from experiments import SEEDS, Experiment, run_once
from scipy.stats import ttest_ind
from tables import print_table

from gtrans_plugin.files import staging_file
from gtrans_plugin.training.device import CPU_KERNELS

STORE = Path(__file__).with_suffix(".json")
SHARED = (
    "--rotary-positions --swiglu --qk-norm --bf16 --warmup-updates 200 --validate-interval 1000 --save-interval 1000"
)
Scores = dict[str, Any]  # by the name of each run


@dataclass(frozen=True)
class Form:
    name: str
    title: str
    flags: str
    rates: tuple[str, ...]  # tried with the first seed
    updates: int = 1000

    def at(self, rate: str, seed: int = 1) -> Experiment:
        return Experiment(f"{self.name}-{rate}", f"{self.flags} {SHARED} --lr {rate}", updates=self.updates, seed=seed)

    def best_rate(self, scores: Scores) -> str:
        return max(self.rates, key=lambda rate: scores[self.at(rate).key]["valid"]["BLEU"])

    def seeds(self, scores: Scores) -> list[Experiment]:
        return [self.at(self.best_rate(scores), seed) for seed in SEEDS]


POST_LN = Form("post", "post-LN", "--arch admin_tiny --residual post", ("5e-3", "1e-2"))
PRE_LN = Form("pre", "pre-LN", "--arch admin_tiny --residual pre", ("1e-2", "2e-2", "4e-2"))
ADMIN = Form("admin", "Admin", "--arch admin_tiny --admin-init analytic", ("5e-3", "1e-2", "2e-2"))
V2 = Form("v2", "`gtrans_v2_tiny`", "--arch gtrans_v2_tiny", ("1e-2", "2e-2", "4e-2"), updates=940)
FORMS = [POST_LN, PRE_LN, ADMIN, V2]


def wanted(scores: Scores) -> Iterator[Experiment]:
    """A form's other seeds come after its rates, so `scores` must grow as the runs are made."""
    for form in FORMS:
        yield from map(form.at, form.rates)
        yield from form.seeds(scores)


def validation_nll(experiment: Experiment, runs: Path) -> float:
    """In bits a token, at the end."""
    return float(re.findall(r"\| valid \|.* nll_loss (\S+)", experiment.training(runs).log.read_text("utf-8"))[-1])


def complete(runs: Path, store: Path) -> Scores:
    scores = json.loads(store.read_text()) if store.exists() else {}
    for experiment in wanted(scores):
        if experiment.key not in scores:
            run_once(experiment, runs, fcntl.LOCK_EX)
            scores[experiment.key] = experiment.scores(runs) | {"validation NLL": validation_nll(experiment, runs)}
            with staging_file(store) as staged:
                staged.write_text(json.dumps(scores, indent=1) + "\n")
    return scores


def print_tables(scores: Scores) -> None:
    def bleu(form: Form, split: str) -> list[float]:
        return [scores[one.key][split]["BLEU"] for one in form.seeds(scores)]

    rows = []
    for form in FORMS:
        each = [scores[one.key] for one in form.seeds(scores)]
        seconds, nll = (mean(one[name] for one in each) for name in ("training seconds", "validation NLL"))
        means = [f"{mean(bleu(form, split)):.2f} ± {stdev(bleu(form, split)):.2f}" for split in ("valid", "test")]
        p = "" if form == V2 else f"{ttest_ind(bleu(form, 'test'), bleu(V2, 'test'), equal_var=False).pvalue:.3f}"
        rows.append([form.title, form.updates, round(seconds), f"{nll:.3f}", *means, p])
    print_table(
        ["4L-4L, three seeds", "Updates", "Training, s", "Validation NLL", "Validation BLEU", "BLEU", "p"], rows
    )

    rates = sorted({rate for form in FORMS for rate in form.rates}, key=float)
    rows = [
        [
            form.title,
            *(f"{scores[form.at(rate).key]['valid']['BLEU']:.2f}" if rate in form.rates else "" for rate in rates),
        ]
        for form in FORMS
    ]
    print_table(["Validation BLEU, seed 1", *rates], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", str(CPU_KERNELS))
    print_tables(complete(parser.parse_args().runs, STORE))


if __name__ == "__main__":
    main()
