"""`gtrans train` as a user runs it, timed by the clock, so on a quiet machine. All the parts take under two hours.

What the store holds is not measured again without --again. An interrupted run starts from nothing.
"""

import argparse
import logging
import math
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

from gtrans_plugin import Translator
from gtrans_plugin.corpus.formats import read_corpus
from gtrans_plugin.training.launch import Training

from .. import inputs
from ..paths import RUNS, public_corpus
from ..store import Store
from .experiments import translate_and_score

_DEFAULT = "It is one run of `gtrans train` with its default settings, timed by the clock from its start to its end."
TABLES = {
    "train-race": """The time to a validation BLEU on Multi30k de-en. Ours is the whole of `gtrans train`, with more
        minutes until it gets there. Stock fairseq's Transformer of the same size has the best of three schedules, and
        its time is the trainer's alone.""",
    "train-tatoeba": f"Tatoeba en-fr, with the test set that the command holds out. {_DEFAULT}",
    "train-from": f"The Tatoeba model is fine-tuned on TICO-19 with `--from`, and tested on held-out pairs. {_DEFAULT}",
    "train-monolingual": """`gtrans train` on the first pairs of Multi30k de-en, with and without the other English
        sentences as `--monolingual`, for the same time. Each is one run, scored on test 2016.""",
}
STOCK = f"""--arch transformer {inputs.TINY} {inputs.STOCK_TRAINING} --label-smoothing 0.1 --adam-betas (0.9,0.98)
    --lr-scheduler inverse_sqrt --max-tokens 2048 --num-workers 0 --distributed-world-size 1
    --disable-validation --no-epoch-checkpoints"""
STOCK_SCHEDULES = ("--lr 2e-3 --warmup-updates 150", "--lr 3e-3 --warmup-updates 200", "--lr 5e-3 --warmup-updates 200")
HEADER = ["Run", "Minutes", "BLEU", "chrF"]

Result = dict[str, Any]
Rows = tuple[list[str], list[list[str]]]  # a table's header, and its rows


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
TINY = Scale("train-tiny", 2000, 20, 500, 1000, 0.1, 0, 3, range(6, 10, 3))
RACE_MINUTES = (2.45, 3, 3.5, 5, 7)


class Benchmark:
    def __init__(self, store: Store, scale: Scale) -> None:
        self.store, self.folder, self.scale = store, RUNS / scale.name, scale
        (self.folder / "text").mkdir(parents=True, exist_ok=True)

    def excerpt(self, name: str, corpus: str, languages: tuple[str, str], lines: slice) -> Path:
        """Writes some pairs of a corpus as a prefix of two files."""
        pairs = list(islice(read_corpus(str(corpus_path(corpus)), languages), lines.start, lines.stop))
        for language, side in zip(languages, zip(*pairs, strict=True), strict=True):
            (self.folder / "text" / f"{name}.{language}").write_text("".join(f"{one}\n" for one in side), "utf-8")
        return self.folder / "text" / name

    def corpus(self, name: str, languages: tuple[str, str], lines: int | None) -> Path:
        """At full size it is the corpus itself, as users have it."""
        return corpus_path(name) if lines is None else self.excerpt(Path(name).name, name, languages, slice(lines))

    def multi30k(self, split: str) -> Path:
        lines = self.scale.lines if split == "train" else self.scale.held_out_lines
        return self.corpus(f"multi30k/raw/{split}", ("de", "en"), lines)

    def train(self, name: str, minutes: float, *arguments: object) -> Result:
        """The scores are taken here, from the model folder that the run delivers."""

        def measure() -> Result:
            output, allowed = self.folder / name, minutes * self.scale.time
            shutil.rmtree(output, ignore_errors=True)
            command = ["gtrans", "train", *map(str, arguments), "--output", str(output), "--minutes", str(allowed)]
            start = time.monotonic()
            if subprocess.run(command, stdout=sys.stderr).returncode:
                sys.exit(f"error: the training in {output} failed")
            seconds = round(time.monotonic() - start, 1)
            languages = [str(arguments[arguments.index(flag) + 1]) for flag in ("-s", "-t")]
            return {"minutes": allowed, "seconds": seconds, **self.test(output / "model", name, *languages)}

        return self.store.measured(name, measure)

    def test(self, model: Path, run: str, source: str, target: str) -> Result:
        """Scores a model on a run's test set."""
        sources, references = (inputs.lines_of(self.folder / run / f"text/test.{side}") for side in (source, target))
        scores = translate_and_score(Translator(model), sources, references)[1]
        return {"BLEU": scores["BLEU"], "chrF": scores["chrF"], "test pairs": len(sources)}

    def model_of(self, run: str) -> Path:
        """The store may hold the scores of a run whose folder is not here."""
        if not (self.folder / run / "model").is_dir():
            sys.exit(f"error: {self.folder / run} has no model; run the part that trains it, with --again")
        return self.folder / run / "model"

    def train_multi30k(self, name: str, minutes: float, corpus: Path, *arguments: object) -> Result:
        held_out = ["--valid", self.multi30k("val"), "--test", self.multi30k("test_2016_flickr")]
        return self.train(name, minutes, corpus, "-s", "de", "-t", "en", *held_out, *arguments)

    def tatoeba(self) -> Result:
        corpus = self.corpus("tatoeba-en-fr/fra.txt.gz", ("en", "fr"), self.scale.lines)
        return self.train("tatoeba", 30, corpus, "-s", "en", "-t", "fr")

    def leaks(self, name: str) -> Result:
        """Counts the held-out sentences that training has too, in either language, apart from the code that splits."""
        train, *held_out = (
            [line for path in (self.folder / name / "text").glob(f"{split}.*") for line in inputs.lines_of(path)]
            for split in ("train", "valid", "test")
        )
        known = set(train)
        return {"leaked": sum(line in known for lines in held_out for line in lines)}

    def stock(self, schedule: str, updates: int) -> Result:
        """The stock model after so many updates. Its seconds are the trainer's own, without starts or decoding."""

        def measure() -> Result:
            data = self.folder / "stock-data"
            if not inputs.is_prepared(data):
                splits = ["--trainpref", self.multi30k("train"), "--validpref", self.multi30k("val")]
                units = ["--vocab-size", self.scale.vocab_size]
                inputs.call("gtrans", "prepare", *inputs.GERMAN_TO_ENGLISH, *splits, *units, "--destdir", data)
            flags = f"{STOCK} {schedule} --max-update {updates}".split()
            training = Training(data, self.folder / f"stock-{STOCK_SCHEDULES.index(schedule)}", flags, user_dir=None)
            if updates == self.scale.trial_updates:  # the later ones go on from it
                shutil.rmtree(training.save_dir, ignore_errors=True)
            training.run()
            translator = Translator(data, training.last_checkpoint, max_len_a=1.5, max_len_b=20)
            return {"updates": updates, "seconds": round(training.seconds_trained(), 1), **self.validate(translator)}

        return self.store.measured(f"stock {schedule} --max-update {updates}", measure)

    def ours(self, minutes: float) -> Result:
        """Scored on all the validation pairs, of which a short run uses a part."""
        result = self.train_multi30k(f"race-{minutes}", minutes, self.multi30k("train"))
        model = partial(self.model_of, f"race-{minutes}")
        return result | self.store.measured(f"race-{minutes}'s validation", lambda: self.validate(Translator(model())))

    def validate(self, translator: Translator) -> Result:
        sources, references = map(list, zip(*read_corpus(str(self.multi30k("val")), ("de", "en")), strict=True))
        return {"validation BLEU": translate_and_score(translator, sources, references)[1]["BLEU"]}

    def first_at_goal(self, attempts: list[Callable[[], Result]]) -> tuple[float, list[str]]:
        """Returns the seconds of the first attempt that reaches the goal, and its cells or the last attempt's."""
        for attempt in attempts:
            if has_reached := (result := attempt())["validation BLEU"] >= self.scale.goal:
                break
        cells = [f"{result['validation BLEU']:.2f}", f"{result['seconds']:.0f}"]
        return result["seconds"] if has_reached else math.nan, cells

    def race_table(self) -> Rows:
        """Ours is the whole command, with more minutes each time. Stock goes on with the best of its trials."""
        scale = self.scale
        our_seconds, ours = self.first_at_goal([partial(self.ours, minutes) for minutes in RACE_MINUTES])
        best = max(STOCK_SCHEDULES, key=lambda schedule: self.stock(schedule, scale.trial_updates)["validation BLEU"])
        seconds, stock = self.first_at_goal([partial(self.stock, best, updates) for updates in scale.checks])
        rows = [[f"stock, with `{best}`", *stock, ""], ["`gtrans train`", *ours, f"{seconds / our_seconds:.1f}x"]]
        return [f"To {scale.goal:g} validation BLEU", "Validation BLEU", "Seconds", "Sooner"], rows

    def tatoeba_table(self) -> Rows:
        result, leaks = self.tatoeba(), self.store.measured("tatoeba's leaks", partial(self.leaks, "tatoeba"))
        return [*HEADER, "Leaked sentences"], [[*row("Tatoeba en-fr", result), str(leaks["leaked"])]]

    def from_table(self) -> Rows:
        self.tatoeba()
        corpus = self.corpus("tico19/all.en-fr.tmx.gz", ("en", "fr"), self.scale.lines and self.scale.real_pairs)
        start = self.model_of("tatoeba")
        after = self.train("from", 10, corpus, "-s", "en", "-t", "fr", "--from", start)
        before = self.store.measured("from's start", partial(self.test, start, "from", "en", "fr"))
        return HEADER, [row("the Tatoeba model", before), row("fine-tuned on TICO-19", after)]

    def monolingual_table(self) -> Rows:
        pairs, corpus = self.scale.real_pairs, ("multi30k/raw/train", ("de", "en"))
        real = self.excerpt("real", *corpus, slice(pairs))
        english = self.excerpt("rest", *corpus, slice(pairs, self.scale.lines)).with_suffix(".en")
        alone = self.train_multi30k("parallel", 20, real)
        both = self.train_multi30k("monolingual", 20, real, "--monolingual", english)
        return HEADER, [row(f"{pairs:,} pairs", alone), row("with `--monolingual`", both)]


PARTS = {
    "race": Benchmark.race_table,
    "tatoeba": Benchmark.tatoeba_table,
    "from": Benchmark.from_table,
    "monolingual": Benchmark.monolingual_table,
}


def corpus_path(name: str) -> Path:
    folder, _, file = name.rpartition("/")
    return public_corpus(folder) / file


def row(title: str, result: Result) -> list[str]:
    minutes = f"{result['seconds'] / 60:.1f}" if "seconds" in result else ""
    return [title, minutes, f"{result['BLEU']:.2f}", f"{result['chrF']:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--again", action="store_true", help="repeat the runs whose scores are stored, too")
    parser.add_argument(
        "--tiny", action="store_true", help="a few lines and a tenth of the time, to see that the script works"
    )
    args = parser.parse_args()
    logging.disable(logging.INFO)  # fairseq's, which would go into the table
    store = Store.of(__file__, TABLES, args.again, rehearsal=args.tiny)
    benchmark = Benchmark(store, TINY if args.tiny else FULL)
    for part in args.parts:
        store.record(f"train-{part}", *PARTS[part](benchmark))


if __name__ == "__main__":
    main()
