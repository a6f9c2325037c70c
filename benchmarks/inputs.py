"""The corpora and trained models that several benchmarks need. Each is made under runs/ when it is first asked for.

Our package is imported late, because the stock peers' processes import this module too.
"""

import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from .paths import ROOT, RUNS, public_corpus

# The size of our tiny presets, for fairseq's own Transformer.
TINY = """--encoder-layers 4 --decoder-layers 4 --encoder-embed-dim 128 --encoder-ffn-embed-dim 256
    --encoder-attention-heads 4 --decoder-attention-heads 4 --share-all-embeddings"""
OUR_TRAINING = "--criterion fused_probability --optimizer fused_adam"
STOCK_TRAINING = "--criterion label_smoothed_cross_entropy --optimizer adam"
FOUR_EPOCHS = """--share-all-embeddings --label-smoothing 0.1 --adam-betas (0.9,0.98) --lr-scheduler inverse_sqrt
    --lr 3e-3 --warmup-updates 300 --max-tokens 2048 --max-epoch 4 --distributed-world-size 1"""
TINY_MODELS = {
    "stock": f"--arch transformer {TINY} {STOCK_TRAINING}",
    "gtrans": f"--arch gtrans_tiny {OUR_TRAINING}",
    "admin": f"--arch admin_tiny {OUR_TRAINING}",
}
GERMAN_TO_ENGLISH = ("--source-lang", "de", "--target-lang", "en")


def call(*command: object) -> None:
    """Runs a command quietly. If it fails, the benchmark ends with its message."""
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    if result.returncode:
        sys.exit(result.stderr.strip())


def from_library(function: str, *arguments: object) -> None:
    """Calls a function of the recipes' library."""
    call("bash", "-c", 'source "$0"; "$@"', ROOT / "examples/lib.sh", function, *arguments)


def recipe(result: Path, name: str, *arguments: object) -> None:
    """Runs a recipe of examples/, unless the last file that it writes is there."""
    command = ["bash", str(ROOT / f"examples/{name}.sh"), *map(str, arguments)]
    if not result.exists() and subprocess.run(command, stdout=sys.stderr).returncode:
        sys.exit(f"error: examples/{name}.sh failed")


def is_prepared(data: Path) -> bool:
    return any(data.glob("train.*.idx"))


def multi30k_text() -> Path:
    """Returns the folder of Multi30k's train, val and test_2016_flickr, in .de and .en."""
    from_library("fetch_multi30k", RUNS / "multi30k/text")
    return RUNS / "multi30k/text"


def multi30k(name: str = "multi30k", *flags: object) -> Path:
    """Returns a folder that holds Multi30k's `text` and its `data`: by default, German to English in 4,000 subwords."""
    if not is_prepared(RUNS / name / "data"):
        from_library("prepare_multi30k", RUNS / name, *flags)
    return RUNS / name


def global_voices() -> Path:
    """Returns a folder that holds the English-Catalan news as `text` and `data`."""
    if not is_prepared(RUNS / "globalvoices/data"):
        from_library("prepare_global_voices", RUNS / "globalvoices")
    return RUNS / "globalvoices"


def global_voices_8000() -> Path:
    """Returns a folder that holds the same news as `data`, in the 8,000 subwords that `gtrans train` gives it."""
    if not is_prepared(data := RUNS / "globalvoices-8000/data"):
        from_library("fetch_global_voices", text := data.with_name("text"))
        prefixes = [f"--{split}pref={text / split}" for split in ("train", "valid", "test")]
        call("gtrans", "prepare", "-s", "en", "-t", "ca", "--vocab-size", 8000, *prefixes, "--destdir", data)
    return data.parent


def sorbian() -> Path:
    """Returns a folder that holds WMT20's Upper Sorbian to German as `data`, in 8,000 subwords."""
    if not is_prepared(data := RUNS / "sorbian/data"):
        text, splits = public_corpus("sorbian"), {"train": "train", "valid": "devel", "test": "devel_test"}
        prefixes = [f"--{split}pref={text / name}.hsb-de" for split, name in splits.items()]
        call("gtrans", "prepare", "-s", "hsb", "-t", "de", "--vocab-size", 8000, *prefixes, "--destdir", data)
    return data.parent


@cache
def sentences(split: str) -> tuple[list[str], list[str]]:
    """Returns the German sources and English references of Multi30k's train, val or test_2016_flickr."""
    german, english = (lines_of(multi30k_text() / f"{split}.{language}") for language in ("de", "en"))
    return german, english


def lines_of(path: Path) -> list[str]:
    return path.read_text("utf-8").removesuffix("\n").split("\n")


def train(data: Path, save_dir: Path, flags: Sequence[str], is_stock: bool = False) -> None:
    """Runs fairseq-train on the device that the recipes would take. A stock training never imports our package."""
    from gtrans_plugin.device import Device
    from gtrans_plugin.training.launch import USER_DIR, Training

    training = Training(data, save_dir, flags, Device.find(flags), user_dir=None if is_stock else USER_DIR)
    print(f"Training (the log is {training.log})", file=sys.stderr)
    training.run()


def four_epochs(model: str, corpus: Path | None = None, extra: str = "") -> Path:
    """Returns the folder of checkpoints of one of `TINY_MODELS`, trained in fp32 on Multi30k."""
    corpus = corpus or multi30k()
    if not (corpus / model / "checkpoint4.pt").exists():
        flags = f"{TINY_MODELS[model]} {FOUR_EPOCHS} --fp32 {extra}".split()
        train(corpus / "data", corpus / model, flags, is_stock=model == "stock")
    return corpus / model
