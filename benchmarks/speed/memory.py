"""Peak memory: of the loss, of translating, splitting and preparing as their input grows, and of gtrans_deep."""

import argparse
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from gtrans_plugin.device import torch_device
from gtrans_plugin.nn.loss import fused_loss
from gtrans_plugin.nn.objectives import Objective

from .. import inputs
from ..paths import RUNS
from ..store import Store

_LOSS = """The loss alone runs forward and backward for 4,096 tokens, 6 groups and width 512, with {} words. The peak
    includes the inputs and their gradients."""
TABLES = {
    "memory-loss": _LOSS.format("32,000") + " torch's chunked `linear_cross_entropy` has no label smoothing.",
    "memory-large-loss": _LOSS.format("250,000") + " The naive logits alone would take 25 GB.",
    "memory-translate": "The whole of `gtrans translate` runs with the tiny GTrans on copies of Multi30k's test set.",
    "memory-prepare": "The whole of `gtrans prepare` runs on copies of Multi30k.",
    "memory-split": """One process cleans, splits and prepares distinct pairs that are made from Multi30k's. Its time is
        also given over that of `gtrans prepare` alone.""",
    "memory-deep": "`gtrans_deep` at full width takes two updates of 1,024 tokens on the CPU, with 4,000 words.",
}
Rows = tuple[list[str], list[list[str]]]  # a table's header, and its rows

TOKENS, GROUPS, WIDTH, SMOOTHING = 4096, 6, 512, 0.1
RSS_UNIT = 1 if sys.platform == "darwin" else 1024


def loss_of(form: str, features: Tensor, projection: Tensor, log_weights: Tensor, target: Tensor) -> Tensor:
    if form == "ours":
        return fused_loss(features, projection, log_weights, target, Objective(smoothing=SMOOTHING)).loss
    if form == "naive":
        each = [F.cross_entropy(g @ projection.T, target, reduction="sum", label_smoothing=SMOOTHING) for g in features]
    else:  # its chunked path has no label smoothing
        chunked = torch.nn.LinearCrossEntropyOptions()
        each = [F.linear_cross_entropy(g, projection, target, reduction="sum", options=chunked) for g in features]
    return log_weights.exp() @ torch.stack(each)


def measure_loss(form: str, vocabulary: int) -> int:
    """Returns the peak bytes of a forward and backward pass, with the inputs and their gradients, in a new process."""
    device = torch_device()

    def peak() -> int:
        if device.type == "cuda":
            return torch.cuda.max_memory_allocated()
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * RSS_UNIT

    before = peak()
    features = torch.randn(GROUPS, TOKENS, WIDTH, device=device, requires_grad=True)
    projection = torch.empty(vocabulary, WIDTH, device=device).normal_(std=WIDTH**-0.5).requires_grad_()
    scores = torch.zeros(GROUPS, device=device, requires_grad=True)
    target = torch.randint(vocabulary, (TOKENS,), device=device)
    loss_of(form, features, projection, scores.log_softmax(0), target).backward()
    assert scores.grad is not None and scores.grad.any()  # the weights learn; this also waits for the device
    return peak() - before


def loss_table(vocabulary: int, forms: list[str]) -> Rows:
    rows = []
    for form in forms:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            peak = pool.submit(measure_loss, form, vocabulary).result()
        rows.append([form, f"{peak / 1e9:.2f}"])
    return ["Loss", "Peak GB"], rows


def measure_command(*command: object) -> list[str]:
    """Returns a command's seconds and peak resident GB."""
    start = time.perf_counter()
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen([str(word) for word in command], stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(log.read().decode())
    return [f"{time.perf_counter() - start:.1f}", f"{usage.ru_maxrss * RSS_UNIT / 1e9:.2f}"]


def translate_table() -> Rows:
    corpus, rows = inputs.multi30k(), []
    command = ["gtrans", "translate", corpus / "data", "--path", inputs.four_epochs("gtrans") / "checkpoint_best.pt"]
    for copies in (2, 20):
        with tempfile.TemporaryDirectory() as scratch:
            source = Path(scratch, "input")
            source.write_bytes((corpus / "text/test_2016_flickr.de").read_bytes() * copies)
            rows.append([f"{1000 * copies:,}", *measure_command(*command, "--input", source)])
    return ["Lines", "Seconds", "Peak GB"], rows


def prepare_table() -> Rows:
    rows = []
    for copies in (10, 104):
        with tempfile.TemporaryDirectory() as scratch:
            for language in ("de", "en"):
                text = (inputs.multi30k_text() / f"train.{language}").read_bytes()
                with Path(scratch, f"train.{language}").open("wb") as file:
                    file.writelines([text] * copies)
            flags = ["-s", "de", "-t", "en", "--trainpref", Path(scratch, "train"), "--destdir", Path(scratch, "data")]
            rows.append([f"{29_000 * copies:,}", *measure_command("gtrans", "prepare", *flags)])
    return ["Pairs", "Seconds", "Peak GB"], rows


def write_distinct_pairs(folder: Path, pairs: int) -> None:
    """Multi30k's pairs over and over, each sentence with the number of its round."""
    for language in ("de", "en"):
        lines = (inputs.multi30k_text() / f"train.{language}").read_bytes().splitlines()
        with (folder / f"all.{language}").open("wb") as file:
            file.writelines(b"%s %d\n" % (lines[n % len(lines)], n // len(lines)) for n in range(pairs))


SPLIT_AND_PREPARE = """
import os, pathlib, sys
from gtrans_plugin.cli import main
from gtrans_plugin.corpus.split import SPLITS, write_splits
os.chdir(sys.argv[1])
write_splits(["all"], ("de", "en"), pathlib.Path("text"))
main(["prepare", "-s", "de", "-t", "en", "--destdir", "clean", *(f"--{name}pref=text/{name}" for name in SPLITS)])
"""


def split_table(pairs: int) -> Rows:
    """The three steps share one process, so what the first two leave in memory counts."""
    with tempfile.TemporaryDirectory() as scratch:
        write_distinct_pairs(Path(scratch), pairs)
        flags = ["-s", "de", "-t", "en", "--trainpref", Path(scratch, "all"), "--destdir", Path(scratch, "plain")]
        alone, _ = measure_command("gtrans", "prepare", *flags)
        seconds, peak = measure_command(sys.executable, "-c", SPLIT_AND_PREPARE, scratch)
    row = [f"{pairs:,}", seconds, f"{float(seconds) / float(alone):.2f}x", peak]
    return ["Pairs", "Seconds", "Over `gtrans prepare`", "Peak GB"], [row]


def deep_table() -> Rows:
    flags = """--user-dir gtrans_plugin --arch gtrans_deep --share-all-embeddings --criterion fused_probability
        --optimizer fused_adam --lr 1e-5 --max-tokens 1024 --max-update 2 --disable-validation --no-save --cpu
        --distributed-world-size 1 --num-workers 0"""  # the second update is the first with Adam's state in memory
    command = ["fairseq-train", inputs.multi30k() / "data", *flags.split(), "--save-dir", RUNS / "deep"]
    rows = [
        ["`--checkpoint-activations`", measure_command(*command, "--checkpoint-activations")[1]],
        ["without it", measure_command(*command)[1]],
    ]
    return ["Two updates of gtrans_deep", "Peak GB"], rows


def main() -> None:
    parts: dict[str, Callable[[], Rows]] = {
        "loss": lambda: loss_table(32_000, ["naive", "linear_cross_entropy", "ours"]),
        "large-loss": lambda: loss_table(250_000, ["ours"]),
        "translate": translate_table,
        "prepare": prepare_table,
        "split": lambda: split_table(args.pairs),
        "deep": deep_table,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--pairs", type=int, default=3_000_000, help="the size of the corpus for the part `split`")
    args = parser.parse_args()
    for part in args.parts:
        Store.of(__file__, TABLES).record(f"memory-{part}", *parts[part]())


if __name__ == "__main__":
    main()
