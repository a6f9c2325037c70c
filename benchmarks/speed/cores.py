"""How well `gtrans train` uses a CPU's cores, beside the last release. It takes five minutes on a quiet machine."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
from datetime import datetime
from pathlib import Path
from typing import Any

from gtrans_plugin.training.config import read_settings, read_yaml
from gtrans_plugin.training.flags import as_flags
from gtrans_plugin.training.launch import Training

from ..paths import RUNS, public_corpus
from ..quality.faithful import released_environment
from ..store import Store

UPDATES, MINUTES, LOG_INTERVAL = 250, 10, 10
TABLES = {
    "cores": f"""Each release plans `gtrans train --minutes {MINUTES}` on the 60,000 pairs of Upper Sorbian to German,
        and `--max-update` ends it after {UPDATES} updates. They run one after the other, on the same validation pairs.
        Both take the last release's batch, dropout, rate and warm-up, and the rest from their plan for the whole time.
        The second speed adds the time of one validation for as many updates as the plan has between two. BLEU is the
        trainer's own, from a greedy search."""
}
SHARED = ("max_tokens", "dropout", "lr", "warmup_updates")
RELEASED_MODEL = {"layers": 4, "vocab_size": 4000, "source_fusion": "none", "counted_embeddings": False}
FOLDER = RUNS / "cores"
HELD_OUT = {"valid": 1000, "test": 20}  # the test only ends the command
VALIDATION = re.compile(
    r"^(.{19}) \| INFO \| fairseq_cli\.train \| begin validation(?:.*\n)+?(.{19}) \| INFO \| valid \|", re.M
)


def write_text() -> list[object]:
    """Returns the arguments for a corpus that both releases train on whole: today's has left nothing to drop."""
    from gtrans_plugin.corpus.split import write_splits

    corpus, text = public_corpus("sorbian"), FOLDER / "text"
    if not text.exists():
        names = {split: str(corpus / f"{name}.hsb-de") for split, name in (("valid", "devel"), ("test", "devel_test"))}
        write_splits([str(corpus / "train.hsb-de")], ("hsb", "de"), text, valid=names["valid"], test=names["test"])
    for split, count in HELD_OUT.items():
        for language in ("hsb", "de"):
            lines = (text / f"{split}.{language}").read_bytes().splitlines(keepends=True)
            (FOLDER / f"{split}.{language}").write_bytes(b"".join(lines[:count]))
    (FOLDER / "plan.yaml").write_text(f"plan: {{valid_pairs: {HELD_OUT['valid']}}}\n")
    held_out = ["--valid", FOLDER / "valid", "--test", FOLDER / "test"]
    return [text / "train", "-s", "hsb", "-t", "de", *held_out]


def whole_plan(corpus: list[object]) -> Path:
    """Fixes today's plan for the whole time by a dry run, since `--max-update` would make it a short run's."""
    command = ["gtrans", "train", *corpus, "--output", FOLDER / "dry", "--minutes", MINUTES, "--dry-run"]
    plan = read_yaml(FOLDER / "plan.yaml")["plan"] | RELEASED_MODEL
    (FOLDER / "same-model.yaml").write_text(json.dumps({"plan": plan}))
    command += ["--config", FOLDER / "same-model.yaml"]
    printed = subprocess.run(list(map(str, command)), cwd=FOLDER, stdout=subprocess.PIPE, text=True, check=True).stdout
    (FOLDER / "whole.yaml").write_text(printed[printed.index("\nplan:") : printed.index("nothing was trained")])
    return FOLDER / "whole.yaml"


def measure(output: Path, corpus: list[object], environment: dict[str, str], flags: list[object]) -> dict[str, Any]:
    """The command is ended at the training's last validation, since what follows is not measured."""
    shutil.rmtree(output, ignore_errors=True)
    command = ["gtrans", "train", *corpus, "--output", output, "--minutes", MINUTES]
    command += ["--", "--max-update", UPDATES, "--log-interval", LOG_INTERVAL, *flags]
    with subprocess.Popen(
        list(map(str, command)), env=environment, cwd=FOLDER, stdout=sys.stderr, stderr=subprocess.PIPE, text=True
    ) as process:
        if not any(f"update {UPDATES}, validation" in (last := line) for line in process.stderr or ()):
            sys.exit(f"error: the training in {output} failed: {last}")
        process.terminate()
    training = Training(output, output / "checkpoints", [])
    steps, valid = training.records("train_inner"), training.records("valid")[-1]
    began, ended = map(datetime.fromisoformat, VALIDATION.findall(training.log.read_text("utf-8"))[-1])
    return {
        "plan": dict(read_settings(output / "config.yaml").plan),
        "updates a second": [step["ups"] for step in steps],
        "tokens an update": sum(step["wpb"] for step in steps) / len(steps),
        "validation seconds": (ended - began).total_seconds(),
        "loss": valid["nll_loss"],
        "BLEU": valid["bleu"],
    }


def speeds(run: dict[str, Any]) -> tuple[float, float]:
    """Returns the updates in a second, without the validations and with them."""
    seconds = sum(1 / speed for speed in run["updates a second"]) / len(run["updates a second"])
    return 1 / seconds, 1 / (seconds + run["validation seconds"] / run["plan"]["validate_every"])


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    store, corpus = Store.of(__file__, TABLES, again=True), write_text()
    environments = {"the last release": released_environment(), "today": dict(os.environ)}
    runs, flags = {}, list[object]()
    for number, (name, environment) in enumerate(environments.items()):
        arguments = [*corpus, "--config", whole_plan(corpus) if name == "today" else FOLDER / "plan.yaml"]
        store.put(name, measure(FOLDER / str(number), arguments, environment, flags))
        runs[name] = store.get(name)
        flags = [*as_flags({key: runs[name]["plan"][key] for key in SHARED})]
    rows, baseline = [], speeds(runs["the last release"])
    for name, run in runs.items():
        cells = [f"{own:.2f} ({own / first:.2f}x)" for own, first in zip(speeds(run), baseline, strict=True)]
        rows.append([name, f"{run['tokens an update']:,.0f}", *cells, f"{run['loss']:.3f}", f"{run['BLEU']:.2f}"])
    header = ["`gtrans train`", "Tokens an update", "Updates a second", "With validations", "Validation loss", "BLEU"]
    store.record("cores", header, rows)


if __name__ == "__main__":
    main()
