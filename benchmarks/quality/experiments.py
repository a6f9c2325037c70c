"""What the quality benchmarks that are no plain grids share: a training on one core, and its scores."""

import argparse
import os
import shlex
import sys
import time
from pathlib import Path
from typing import Any

import torch
from fairseq.checkpoint_utils import load_model_ensemble

from gtrans_plugin import Translator
from gtrans_plugin.analysis.scores import evaluate
from gtrans_plugin.device import Device
from gtrans_plugin.training.launch import Training

from ..store import Store

Scores = dict[str, Any]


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


def parameter_count(data: Path, checkpoint: Path) -> int:
    (model,), _ = load_model_ensemble([str(checkpoint)], {"data": str(data)})
    return sum(weights.numel() for weights in model.parameters())


def translate_and_score(translator: Translator, sources: list[str], references: list[str]) -> tuple[list[str], Scores]:
    start = time.process_time()
    lines = translator.translate(sources)
    seconds = round(time.process_time() - start, 1)
    (system,) = evaluate({"system": lines}, references)["systems"]
    return lines, {"BLEU": system["BLEU"], "chrF": system["chrF"], "seconds": seconds}
