"""The trainings behind docs/results.md. Each leaves its scores and translations in `runs/results/NAME/`.

A finished one is skipped, an interrupted one starts again, and several processes can share the list.
"""

import fcntl
import json
import resource
import shlex
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from gtrans_plugin import Translator
from gtrans_plugin.analysis.scores import evaluate
from gtrans_plugin.files import staging_file
from gtrans_plugin.text.lines import read_lines
from gtrans_plugin.training.launch import Training

SETTINGS = """--share-all-embeddings --criterion fused_probability --label-smoothing 0.1
    --optimizer muon --adam-betas '(0.9, 0.98)' --weight-decay 0.1 --max-tokens 2048
    --lr-scheduler polynomial_decay --lr 5e-3 --warmup-updates 100 --total-num-update {updates} --max-update {updates}
    --num-workers 0 --distributed-world-size 1 --log-format simple --log-interval 50 --no-epoch-checkpoints"""
MULTI30K = {"valid": ("val.de", "val.en"), "test": ("test_2016_flickr.de", "test_2016_flickr.en")}
TEXT = {
    **dict.fromkeys(["multi30k", "bytenet-characters", "objectives"], MULTI30K),
    "globalvoices": {"valid": ("valid.en", "valid.ca"), "test": ("test.en", "test.ca")},
}
SEEDS = (1, 2, 3)


@dataclass(frozen=True)
class Experiment:
    name: str
    flags: str
    corpus: str = "multi30k"
    updates: int = 500
    seed: int = 1

    def longer(self) -> "Experiment":
        flags = f"{self.flags} --warmup-updates 300"
        return replace(self, name=f"longer-{self.name}", flags=flags, updates=2 * self.updates)

    @property
    def key(self) -> str:
        return f"{self.name}.{self.seed}"

    def folder(self, runs: Path) -> Path:
        return runs / "results" / self.key

    def training(self, runs: Path) -> Training:
        flags = f"{SETTINGS.format(updates=self.updates)} --seed {self.seed} {self.flags}"
        return Training(runs / self.corpus / "data", self.folder(runs), shlex.split(flags))

    def scores(self, runs: Path) -> dict[str, Any]:
        return json.loads((self.folder(runs) / "scores.json").read_text())

    def text(self, runs: Path, split: str) -> list[list[str]]:
        """The sources and the references."""
        return [list(read_lines(runs / self.corpus / "text" / name)) for name in TEXT[self.corpus][split]]


POST_LN = Experiment("post-ln", "--arch admin_tiny --residual post")
GTRANS = Experiment("gtrans", "--arch gtrans_tiny")
ENCODER_ONLY = Experiment("no-decoder-fusion", f"{GTRANS.flags} --decoder-group-type none")
BASELINES = [
    POST_LN,
    Experiment("pre-ln", "--arch admin_tiny --residual pre"),
    Experiment("admin", "--arch admin_tiny"),
]
VARIANTS = [
    GTRANS,
    Experiment("gtrans-admin", f"{GTRANS.flags} --residual admin"),
    Experiment("no-encoder-fusion", f"{GTRANS.flags} --encoder-group-type none"),
    ENCODER_ONLY,
    Experiment("dense-encoder", f"{GTRANS.flags} --encoder-group-type dense"),
    Experiment("sparse-decoder", f"{GTRANS.flags} --decoder-group-type sparse"),
    Experiment("mixture-loss", f"{GTRANS.flags} --group-loss mixture"),
]
LONGER = [one.longer() for one in (POST_LN, ENCODER_ONLY, GTRANS)]
DEEP = "--encoder-layers 12 --decoder-layers 12 --encoder-embed-dim 64 --encoder-ffn-embed-dim 128"
DEEPER = [
    *(Experiment(f"deep-{one.name}", f"{one.flags} {DEEP}") for one in BASELINES),
    Experiment("deep-gtrans", f"{GTRANS.flags} {DEEP} --encoder-group-layers 6 --decoder-group-layers 6"),
]
DEEPER += [one.longer() for one in DEEPER]
NEWS_SCHEDULE = "--lr 3e-3 --warmup-updates 400 --dropout 0.05"
NEWS = [
    Experiment(f"news-{one.name}", f"{one.flags} {NEWS_SCHEDULE}", "globalvoices", updates=5300)
    for one in (POST_LN, GTRANS)
]


def with_seeds(experiment: Experiment) -> list[Experiment]:
    return [replace(experiment, seed=seed) for seed in SEEDS]


def best_variant(runs: Path) -> Experiment:
    return max(VARIANTS, key=lambda variant: variant.scores(runs)["valid"]["BLEU"])


def all_experiments(runs: Path) -> Iterator[list[Experiment]]:
    """In two rounds: the second depends on the scores of the first."""
    yield [*VARIANTS, *BASELINES]
    longer = [seeded for one in LONGER for seeded in with_seeds(one)]
    yield [*with_seeds(POST_LN)[1:], *with_seeds(best_variant(runs))[1:], *longer, *NEWS, *DEEPER]


def run_all(runs: Path) -> None:
    for experiments in all_experiments(runs):
        for lock in (fcntl.LOCK_EX | fcntl.LOCK_NB, fcntl.LOCK_EX):  # first what is free, then wait for the rest
            for experiment in experiments:
                run_once(experiment, runs, lock)


def run_once(experiment: Experiment, runs: Path, lock: int) -> None:
    folder = experiment.folder(runs)
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as claim:
        try:
            fcntl.flock(claim, lock)
        except BlockingIOError:
            return
        if not (folder / "scores.json").exists():
            scores = {"training seconds": _train(experiment, runs), **_decode(experiment, runs)}
            with staging_file(folder / "scores.json") as staged:
                staged.write_text(json.dumps(scores))


def _train(experiment: Experiment, runs: Path) -> int:
    """Returns processor time, which other work on the machine changes less than it does the clock's."""
    training = experiment.training(runs)
    for stale in training.save_dir.glob("*.pt"):
        stale.unlink()
    print(f"Training (the log is {training.log})", file=sys.stderr)
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    training.run()
    return round(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)


def parameter_count(translator: Translator) -> int:
    return sum(weights.numel() for weights in translator.models[0].parameters())


def translate_and_score(
    translator: Translator, sources: list[str], references: list[str]
) -> tuple[list[str], dict[str, Any]]:
    start = time.process_time()
    lines = translator.translate(sources)
    seconds = round(time.process_time() - start, 1)
    (system,) = evaluate({"system": lines}, references)["systems"]
    return lines, {"BLEU": system["BLEU"], "chrF": system["chrF"], "seconds": seconds}


def _decode(experiment: Experiment, runs: Path) -> dict[str, Any]:
    folder, data = experiment.folder(runs), runs / experiment.corpus / "data"
    load = partial(Translator, data, folder / "checkpoint_last.pt")
    translator = load()
    scores: dict[str, Any] = {"parameters": parameter_count(translator)}
    for split in ("valid", "test"):
        lines, scores[split] = translate_and_score(translator, *experiment.text(runs, split))
        (folder / split).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    if experiment == GTRANS:  # the weighted loss is the same under both mixes, so one training serves
        translator = load(model_overrides={"group_mix": "logit"})
        for split in ("valid", "test"):
            _, scores[f"{split}, logit mix"] = translate_and_score(translator, *experiment.text(runs, split))
    return scores
