"""GTrans v2 against post-LN, pre-LN and Admin with the same layers, and the paper's form by the size of its groups.

A run whose scores are in benchmarks/forms.json is not trained again: delete it there to repeat it.
"""

import argparse
import fcntl
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from experiments import DEEP, SEEDS, Experiment, run_once
from scipy.stats import ttest_ind
from tables import print_table

from gtrans_plugin.device import Device
from gtrans_plugin.files import staging_file

STORE = Path(__file__).with_suffix(".json")
SHARED = "--rotary-positions --swiglu --qk-norm --warmup-updates 200 --validate-interval 1000 --save-interval 1000"
Scores = dict[str, Any]  # by the name of each run


@dataclass(frozen=True)
class Form:
    name: str
    title: str
    flags: str
    rates: tuple[str, ...]  # tried with the first seed
    updates: int = 1000
    corpus: str = "multi30k"
    seed_count: int = len(SEEDS)

    def at(self, rate: str, seed: int = 1) -> Experiment:
        return Experiment(f"{self.name}-{rate}", f"{self.flags} {SHARED} --lr {rate}", self.corpus, self.updates, seed)

    def best_rate(self, scores: Scores) -> str:
        return max(self.rates, key=lambda rate: scores[self.at(rate).key]["valid"]["BLEU"])

    def seeds(self, scores: Scores) -> list[Experiment]:
        return [self.at(self.best_rate(scores), seed) for seed in SEEDS[: self.seed_count]]

    def deep(self, *rates: str, seed_count: int = len(SEEDS)) -> "Form":
        return Form(f"deep-{self.name}", self.title, f"{self.flags} {DEEP}", rates, 500, seed_count=seed_count)

    def in_bf16(self) -> "Form":
        return replace(self, flags=f"{self.flags} --bf16")

    def on_news(self, *rates: str) -> "Form":
        return replace(self, name=f"news-{self.name}", rates=rates, updates=1000, corpus="globalvoices", seed_count=1)


def in_groups_of(size: int) -> Form:
    flags = f"--arch gtrans_tiny --encoder-group-layers {size} --decoder-group-layers {size}"
    return Form(f"groups-{size}", str(size), flags, ()).deep("5e-3", seed_count=1)


POST_LN = Form("post", "post-LN", "--arch admin_tiny --residual post", ("5e-3", "1e-2"))
PRE_LN = Form("pre", "pre-LN", "--arch admin_tiny --residual pre", ("1e-2", "2e-2", "4e-2"))
ADMIN = Form("admin", "Admin", "--arch admin_tiny --admin-init analytic", ("5e-3", "1e-2", "2e-2"))
V2 = Form("v2", "GTrans v2", "--arch gtrans_v2_tiny", ("1e-2", "2e-2", "4e-2"), updates=940)
TABLES = {
    "4L-4L": [form.in_bf16() for form in (POST_LN, PRE_LN, ADMIN, V2)],
    "12L-12L": [
        POST_LN.deep("2e-3", seed_count=1),
        PRE_LN.deep("1e-2", "2e-2", "4e-2"),
        ADMIN.deep("1e-2", seed_count=1),
        V2.deep("2e-2", "4e-2"),
    ],
    "Global Voices": [PRE_LN.on_news("5e-3", "1e-2", "2e-2"), V2.on_news("2e-2")],
    "Layers in a group": [in_groups_of(size) for size in (1, 2, 3, 6, 12)],
}
FORMS = [form for forms in TABLES.values() for form in forms]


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


def print_forms(title: str, forms: list[Form], scores: Scores) -> None:
    """Where there are several seeds, p is against the last form."""

    def bleu(form: Form, split: str) -> list[float]:
        return [scores[one.key][split]["BLEU"] for one in form.seeds(scores)]

    ours, rows = forms[-1], []
    for form in forms:
        each = [scores[one.key] for one in form.seeds(scores)]
        seconds, nll = (mean(one[name] for one in each) for name in ("training seconds", "validation NLL"))
        row = [form.title, form.updates, round(seconds), f"{nll:.3f}"]
        for found in (bleu(form, "valid"), bleu(form, "test")):
            row.append(f"{mean(found):.2f}" + (f" ± {stdev(found):.2f}" if len(found) > 1 else ""))
        if form != ours and form.seed_count > 1:
            row.append(f"{ttest_ind(bleu(form, 'test'), bleu(ours, 'test'), equal_var=False).pvalue:.3f}")
        elif ours.seed_count > 1:
            row.append("")
        rows.append(row)
    header = [title, "Updates", "Training, s", "Validation NLL", "Validation BLEU", "BLEU"]
    print_table(header + ["p"] * (ours.seed_count > 1), rows)


def print_rates(scores: Scores) -> None:
    tuned = [(title, form) for title, forms in TABLES.items() for form in forms if len(form.rates) > 1]
    rates = sorted({rate for _, form in tuned for rate in form.rates}, key=float)
    rows = [
        [
            f"{title}, {form.title}",
            *(f"{scores[form.at(rate).key]['valid']['BLEU']:.2f}" if rate in form.rates else "" for rate in rates),
        ]
        for title, form in tuned
    ]
    print_table(["Validation BLEU, seed 1", *rates], rows)


def print_tables(scores: Scores) -> None:
    for title, forms in TABLES.items():
        print_forms(title, forms, scores)
    print_rates(scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path)
    os.environ.update(Device(is_gpu=False, cpu_has_bf16=True).environment())
    print_tables(complete(parser.parse_args().runs, STORE))


if __name__ == "__main__":
    main()
