"""The table of docs/train.md: `gtrans train` as a user runs it, timed by the clock, so on a quiet machine.

Each measurement is kept in `runs/train/results.json` as soon as it is made, and is not made again. An interrupted run
starts from nothing, since its time would be wrong.
"""

import argparse
import json
import logging
import math
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from experiments import translate_and_score
from tables import print_table

from gtrans_plugin import Translator
from gtrans_plugin.corpus.formats import read_corpus
from gtrans_plugin.corpus.options import PrepareOptions
from gtrans_plugin.corpus.prepare import prepare_corpora
from gtrans_plugin.files import staging_file
from gtrans_plugin.text.lines import read_lines
from gtrans_plugin.training.launch import Training

# The size, vocabulary and criterion of ours, in fairseq's own Transformer and Adam.
STOCK = """--arch transformer --encoder-layers 4 --decoder-layers 4 --encoder-embed-dim 128 --encoder-ffn-embed-dim 256
    --encoder-attention-heads 4 --decoder-attention-heads 4 --share-all-embeddings --source-lang de --target-lang en
    --criterion label_smoothed_cross_entropy --label-smoothing 0.1 --optimizer adam --adam-betas (0.9,0.98)
    --lr-scheduler inverse_sqrt --max-tokens 2048 --num-workers 0 --distributed-world-size 1
    --disable-validation --no-epoch-checkpoints"""
STOCK_SCHEDULES = ("--lr 2e-3 --warmup-updates 150", "--lr 3e-3 --warmup-updates 200", "--lr 5e-3 --warmup-updates 200")
GTRANS = [sys.executable, "-c", "from gtrans_plugin.cli import main; main()"]
PARTS = ("multi30k", "race", "tatoeba", "from", "monolingual")

Result = dict[str, Any]


@dataclass(frozen=True)
class Scale:
    name: str
    lines: int | None  # of each training corpus
    held_out_lines: int | None
    real_pairs: int  # of the back-translation row
    vocab_size: int  # the stock model's
    time: float  # times each run's minutes
    goal: float  # validation BLEU
    trial_updates: int  # for each stock schedule
    checks: range  # the updates at which the best of them is scored


FULL = Scale("train", None, None, 5000, 4000, 1, 33, 250, range(700, 3001, 100))
TINY = Scale("train-tiny", 2000, 20, 500, 1000, 0.01, 0, 3, range(6, 10, 3))
RACE_MINUTES = (2.45, 3, 3.5, 5, 7)


class Benchmark:
    def __init__(self, runs: Path, data: Path, scale: Scale) -> None:
        self.folder, self.data, self.scale = runs / scale.name, data, scale
        self.file = self.folder / "results.json"
        self.results: dict[str, Result] = json.loads(self.file.read_text()) if self.file.exists() else {}
        (self.folder / "text").mkdir(parents=True, exist_ok=True)

    def kept(self, name: str, measure: Callable[[], Result]) -> Result:
        if name not in self.results:
            self.results[name] = measure() | {"threads": torch.get_num_threads()}
            with staging_file(self.file) as staged:
                staged.write_text(json.dumps(self.results, indent=2) + "\n")
        return self.results[name]

    def excerpt(self, name: str, corpus: str, languages: tuple[str, str], lines: slice) -> Path:
        """Some pairs of a corpus, as a prefix of two files."""
        pairs = list(islice(read_corpus(str(self.data / corpus), languages), lines.start, lines.stop))
        for language, side in zip(languages, zip(*pairs, strict=True), strict=True):
            (self.folder / "text" / f"{name}.{language}").write_text("".join(f"{one}\n" for one in side), "utf-8")
        return self.folder / "text" / name

    def corpus(self, name: str, languages: tuple[str, str], lines: int | None) -> Path:
        """At full size, the file as it is."""
        return self.data / name if lines is None else self.excerpt(Path(name).name, name, languages, slice(lines))

    def multi30k(self, split: str) -> Path:
        lines = self.scale.lines if split == "train" else self.scale.held_out_lines
        return self.corpus(f"multi30k/raw/{split}", ("de", "en"), lines)

    def train(self, name: str, minutes: float, *arguments: object) -> Result:
        def measure() -> Result:
            output, allowed = self.folder / name, minutes * self.scale.time
            shutil.rmtree(output, ignore_errors=True)
            command = [*GTRANS, "train", *map(str, arguments), "--output", str(output), "--minutes", str(allowed)]
            start = time.monotonic()
            subprocess.run(command, check=True, stdout=sys.stderr)
            seconds, steps = round(time.monotonic() - start, 1), json.loads((output / "run.json").read_text())["steps"]
            scores = {name: steps["test"][name] for name in ("BLEU", "chrF")}
            return {"minutes": allowed, "seconds": seconds, **scores, "steps": steps}

        return self.kept(name, measure)

    def train_multi30k(self, name: str, minutes: float, corpus: Path, *arguments: object) -> Result:
        held_out = ["--valid", self.multi30k("val"), "--test", self.multi30k("test_2016_flickr")]
        return self.train(name, minutes, corpus, "-s", "de", "-t", "en", *held_out, *arguments)

    def tatoeba(self) -> Result:
        corpus = self.corpus("tatoeba-en-fr/fra.txt.gz", ("en", "fr"), self.scale.lines)
        return self.train("tatoeba", 30, corpus, "-s", "en", "-t", "fr")

    def leaks(self, name: str) -> Result:
        """Counted apart from the code that splits: held-out sentences that training has too, in either language."""
        train, *held_out = (
            [line for path in (self.folder / name / "text").glob(f"{split}.*") for line in read_lines(path)]
            for split in ("train", "valid", "test")
        )
        known = set(train)
        return {"leaked": sum(line in known for lines in held_out for line in lines)}

    def stock(self, schedule: str, updates: int) -> Result:
        """The stock model after so many updates. Its seconds are the trainer's own, without starts or decoding."""

        def measure() -> Result:
            data = self.folder / "stock-data"
            if not (data / "dict.de.txt").exists():
                splits = {"train": str(self.multi30k("train")), "valid": str(self.multi30k("val"))}
                prepare_corpora([("de", "en")], splits, data, PrepareOptions(vocab_size=self.scale.vocab_size))
            flags = f"{STOCK} {schedule} --max-update {updates}".split()
            training = Training(data, self.folder / f"stock-{STOCK_SCHEDULES.index(schedule)}", flags, user_dir=None)
            training.run()
            translator = Translator(data, training.last_checkpoint, max_len_a=1.5, max_len_b=20)
            return {"updates": updates, "seconds": round(training.seconds_trained(), 1), **self.validate(translator)}

        return self.kept(f"stock {schedule} --max-update {updates}", measure)

    def ours(self, minutes: float) -> Result:
        """Scored on all the validation pairs, of which a short run uses a part."""
        result = self.train_multi30k(f"race-{minutes}", minutes, self.multi30k("train"))
        model = self.folder / f"race-{minutes}/model"
        return result | self.kept(f"race-{minutes}'s validation", lambda: self.validate(Translator(model)))

    def validate(self, translator: Translator) -> Result:
        sources, references = map(list, zip(*read_corpus(str(self.multi30k("val")), ("de", "en")), strict=True))
        return {"validation BLEU": translate_and_score(translator, sources, references)[1]["BLEU"]}

    def first_at_goal(self, attempts: list[Callable[[], Result]]) -> tuple[float, str]:
        """The seconds of the first attempt that reaches the goal, and a description."""
        for attempt in attempts:
            if (result := attempt())["validation BLEU"] >= self.scale.goal:
                return result["seconds"], f"{result['validation BLEU']:.2f} after {result['seconds']:.0f} s"
        return math.nan, f"only {result['validation BLEU']:.2f} after {result['seconds']:.0f} s"

    def row_multi30k(self) -> tuple[str, str]:
        return "Multi30k de-en, test 2016", describe(self.train_multi30k("multi30k", 10, self.multi30k("train")))

    def row_race(self) -> tuple[str, str]:
        """Ours is the whole command, with more minutes each time. Stock goes on with the best of its trials."""
        scale = self.scale
        our_seconds, ours = self.first_at_goal([partial(self.ours, minutes) for minutes in RACE_MINUTES])
        best = max(STOCK_SCHEDULES, key=lambda schedule: self.stock(schedule, scale.trial_updates)["validation BLEU"])
        seconds, stock = self.first_at_goal([partial(self.stock, best, updates) for updates in scale.checks])
        outcome = f"{seconds / our_seconds:.1f}x sooner: {ours}; stock with `{best}`, {stock}"
        return f"time to {scale.goal:g} validation BLEU there", outcome

    def row_tatoeba(self) -> tuple[str, str]:
        result, leaks = self.tatoeba(), self.kept("tatoeba's leaks", lambda: self.leaks("tatoeba"))
        return "Tatoeba en-fr", f"{describe(result)}; {leaks['leaked']} leaked sentences"

    def row_from(self) -> tuple[str, str]:
        self.tatoeba()
        corpus = self.corpus("tico19/all.en-fr.tmx.gz", ("en", "fr"), self.scale.lines and self.scale.real_pairs)
        result = self.train("from", 10, corpus, "-s", "en", "-t", "fr", "--from", self.folder / "tatoeba/model")
        return "that model, `--from`, on TICO-19", f"{describe(result)}; {result['steps']['before']['BLEU']:.2f} before"

    def row_monolingual(self) -> tuple[str, str]:
        pairs, corpus = self.scale.real_pairs, ("multi30k/raw/train", ("de", "en"))
        real = self.excerpt("real", *corpus, slice(pairs))
        english = self.excerpt("rest", *corpus, slice(pairs, self.scale.lines)).with_suffix(".en")
        alone = self.train_multi30k("parallel", 20, real)
        both = self.train_multi30k("monolingual", 20, real, "--monolingual", english)
        return f"{pairs:,} Multi30k pairs and `--monolingual`", f"{describe(both)}; without, {describe(alone)}"


def describe(result: Result) -> str:
    took = f"{result['seconds'] / 60:.1f} of {result['minutes']:g} minutes"
    return f"{result['BLEU']:.2f} BLEU, {result['chrF']:.2f} chrF, in {took}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, help="results go to train/")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--tiny", action="store_true", help="a few lines and seconds, to see that the script works")
    args = parser.parse_args()
    if not os.environ.get("GTRANS_DATA"):
        parser.error("set GTRANS_DATA to a folder that holds multi30k/raw, tatoeba-en-fr and tico19")
    logging.disable(logging.INFO)  # fairseq's, which would go into the table
    benchmark = Benchmark(args.runs, Path(os.environ["GTRANS_DATA"]), TINY if args.tiny else FULL)
    print_table(["Run", "Result"], [getattr(benchmark, f"row_{part}")() for part in args.parts])


if __name__ == "__main__":
    main()
