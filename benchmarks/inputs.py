"""The corpora and trained models that several benchmarks need. Each is made under runs/ when it is first asked for.

Our package is imported late, because the stock peers' processes import this module too.
"""

import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from .paths import ROOT, RUNS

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
# A function of examples/lib/corpora.sh, the languages, and what it fetches: the splits' prefixes, or one table.
SORBIAN = "fetch_sorbian", ("hsb", "de"), ("train.hsb-de", "devel.hsb-de", "devel_test.hsb-de")
GLOBAL_VOICES = "fetch_global_voices", ("en", "ca"), ("train", "valid", "test")
MULTI30K = "fetch_multi30k", ("de", "en"), ("train", "val", "test_2016_flickr")
TATOEBA = "fetch_tatoeba", ("en", "fr"), ("fra.txt",)
# By the folder under runs/: a corpus, its subwords, and how many of its training pairs are sampled.
MIXED_TEXT: dict[str, tuple[tuple[str, tuple[str, str], Sequence[str]], int, int | None]] = {
    "sorbian": (SORBIAN, 8000, None),
    "sorbian-16000": (SORBIAN, 16_000, None),
    "sorbian-sample": (SORBIAN, 4000, 3000),
    "globalvoices-8000": (GLOBAL_VOICES, 8000, None),
    "globalvoices-sample": (GLOBAL_VOICES, 4000, 2500),
    "globalvoices-1500": (GLOBAL_VOICES, 4000, 1500),
    "multi30k-8000": (MULTI30K, 8000, None),
    "multi30k-sample": (MULTI30K, 2000, 2000),
    "tatoeba-sample": (TATOEBA, 2000, 3000),
}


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


def mixed_text(name: str) -> Path:
    """Returns a folder of `MIXED_TEXT`, which holds its corpus as `text` and `data`."""
    from gtrans_plugin.corpus.split import write_splits

    (fetch, languages, files), vocab_size, pairs = MIXED_TEXT[name]
    if not is_prepared(data := RUNS / name / "data"):
        from_library(fetch, text := data.with_name("text"))
        if len(files) == 1:
            write_splits([str(text / files[0])], languages, text / "splits")
            files = "splits/train", "splits/valid", "splits/test"
        train, valid, test = (text / file for file in files)
        if pairs:
            whole, train = train, text / "sample"
            for language in languages:
                lines = lines_of(Path(f"{whole}.{language}"))
                sample = lines[:: len(lines) // pairs][:pairs]
                Path(f"{train}.{language}").write_text("".join(f"{line}\n" for line in sample), "utf-8")
        flags = ["--trainpref", train, "--validpref", valid, "--testpref", test, "--vocab-size", vocab_size]
        call("gtrans", "prepare", "-s", languages[0], "-t", languages[1], *flags, "--destdir", data)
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
