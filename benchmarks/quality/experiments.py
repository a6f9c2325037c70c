"""A short seeded training on one core, and its scores. Its checkpoint and translations stay in runs/results/NAME."""

import argparse
import os
import resource
import shlex
import shutil
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from fairseq.checkpoint_utils import load_model_ensemble

from gtrans_plugin import Translator
from gtrans_plugin.analysis.scores import evaluate
from gtrans_plugin.device import Device
from gtrans_plugin.training.launch import Training

from .. import inputs
from ..paths import RUNS
from ..store import Store

SETTINGS = """--share-all-embeddings --criterion fused_probability --label-smoothing 0.1
    --optimizer muon --adam-betas '(0.9, 0.98)' --weight-decay 0.1 --max-tokens 2048
    --lr-scheduler polynomial_decay --lr 5e-3 --warmup-updates 100 --total-num-update {updates} --max-update {updates}
    --no-epoch-checkpoints"""
DEEP = "--encoder-layers 12 --decoder-layers 12 --encoder-embed-dim 64 --encoder-ffn-embed-dim 128"
MULTI30K_SPLITS = {"valid": "val", "test": "test_2016_flickr"}
SEEDS = (1, 2, 3)

Scores = dict[str, Any]


@dataclass(frozen=True)
class Experiment:
    name: str
    flags: str
    is_news: bool = False  # Global Voices, in place of Multi30k
    updates: int = 500
    seed: int = 1

    @property
    def key(self) -> str:
        return f"{self.name}.{self.seed}"

    @property
    def folder(self) -> Path:
        return RUNS / "results" / self.key

    def data(self) -> Path:
        return (inputs.global_voices() if self.is_news else inputs.multi30k()) / "data"

    def text(self, split: str) -> tuple[list[str], list[str]]:
        """Returns the sources and the references of `valid` or `test`."""
        if not self.is_news:
            return inputs.sentences(MULTI30K_SPLITS[split])
        text = inputs.global_voices() / "text"
        return inputs.lines_of(text / f"{split}.en"), inputs.lines_of(text / f"{split}.ca")

    def training_flags(self) -> str:
        return f"{SETTINGS.format(updates=self.updates)} --seed {self.seed} {self.flags}"

    def scores(self, store: Store) -> Scores:
        return store.measured(self.key, self.measure)

    def measure(self) -> Scores:
        """Trains from the start, since the time of a run that was interrupted would be wrong."""
        shutil.rmtree(self.folder, ignore_errors=True)
        data, flags, before = self.data(), self.training_flags(), _seconds_of_children()
        training = train(data, self.folder, flags)
        scores: Scores = {"training seconds": round(_seconds_of_children() - before)}
        last = training.records("valid")[-1]
        scores |= {"updates": int(last["num_updates"]), "validation NLL": last["nll_loss"]}
        scores["parameters"] = parameter_count(data, training.last_checkpoint)
        translator = Translator(data, training.last_checkpoint)
        for split in ("valid", "test"):
            lines, scores[split] = translate_and_score(translator, *self.text(split))
            (self.folder / split).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
        return scores

    def finished_folder(self) -> Path:
        """Returns the folder with its checkpoint and translations, which the store does not hold."""
        if not (self.folder / "test").exists():
            self.measure()
        return self.folder


def open_store(module_file: str, description: str | None, methods: dict[str, str]) -> Store:
    """Reads the command line of a benchmark of experiments, and keeps its work to one thread."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--again", action="store_true", help="repeat the runs whose scores are stored, too")
    again = parser.parse_args().again
    torch.set_num_threads(1)
    os.environ["OMP_NUM_THREADS"] = "1"
    return Store.of(module_file, methods, again)


def train(data: Path, save_dir: Path, flags: str) -> Training:
    """Trains in one process, in fp32 unless the flags ask for bfloat16."""
    words = [*shlex.split(flags), "--distributed-world-size", "1", "--log-format", "json", "--log-interval", "50"]
    words += [] if "--bf16" in words else ["--fp32"]
    training = Training(data, save_dir, words, Device.find(words))
    print(f"Training (the log is {training.log})", file=sys.stderr)
    training.run()
    return training


def _seconds_of_children() -> float:
    """Other work on the machine changes processor time less than it changes the clock's."""
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def parameter_count(data: Path, checkpoint: Path) -> int:
    (model,), _ = load_model_ensemble([str(checkpoint)], {"data": str(data)})
    return sum(weights.numel() for weights in model.parameters())


def translate_and_score(translator: Translator, sources: list[str], references: list[str]) -> tuple[list[str], Scores]:
    start = time.process_time()
    lines = translator.translate(sources)
    seconds = round(time.process_time() - start, 1)
    (system,) = evaluate({"system": lines}, references)["systems"]
    return lines, {"BLEU": system["BLEU"], "chrF": system["chrF"], "seconds": seconds}
