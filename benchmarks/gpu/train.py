"""`gtrans train` with its defaults, as a user runs it. Each validation is stored as it is printed."""

import re
import shutil
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path

from gtrans_plugin.corpus.formats import read_corpus
from gtrans_plugin.training.launch import Training
from gtrans_plugin.training.record import read_record

from ..paths import public_corpus
from .report import Report, Results, Rows, among

TABLES = {
    "gpu-train": """Each row is one run of `gtrans train` with its default settings, timed by the clock from its start
        to its end. Sorbian is tested on `devel_test`, and Multi30k on test 2016."""
}
VALIDATION = re.compile(r"training update ([\d,]+), validation BLEU ([\d.]+)")
# A rehearsal ends after a number of updates, so that a busy machine delivers a model too.
SMALL_PLAN = "plan: {layers: 1, width: 64, ffn_width: 64, vocab_size: 1000, max_tokens: 1024, validate_every: 150}"
SMALL_FLAGS = ("--max-update", "300", "--lr", "0.015", "--warmup-updates", "30", "--dropout", "0")
SMALL_PAIRS, SMALL_WORDS = (4000, 60, 20), 9  # in each split, and in a sentence


@dataclass(frozen=True)
class Corpus:
    folder: str
    splits: tuple[str, str, str]
    languages: tuple[str, str]
    minutes: float

    def prefixes(self) -> list[Path]:
        return [public_corpus(self.folder) / split for split in self.splits]

    def excerpt(self, folder: Path) -> list[Path]:
        """Writes a few short pairs of each split, and returns their files."""
        paths = [folder / f"{split}.tsv" for split in self.splits]
        for prefix, path, count in zip(self.prefixes(), paths, SMALL_PAIRS, strict=True):
            pairs = (pair for pair in read_corpus(str(prefix), self.languages) if len(pair[0].split()) <= SMALL_WORDS)
            rows = ["\t".join(" ".join(side.split()) for side in pair) for pair in islice(pairs, count)]
            path.write_text("\n".join(rows) + "\n", "utf-8")
        return paths


CORPORA = {
    "sorbian": Corpus("sorbian", ("train.hsb-de", "devel.hsb-de", "devel_test.hsb-de"), ("hsb", "de"), 5),
    "multi30k": Corpus("multi30k/raw", ("train", "val", "test_2016_flickr"), ("de", "en"), 3),
}


def choose(only: list[str]) -> list[str]:
    names = among(CORPORA, only)
    for name in names:
        CORPORA[name].prefixes()
    return names


def command(corpus: Corpus, folder: Path, is_small: bool) -> list[str]:
    train, valid, test = corpus.excerpt(folder) if is_small else corpus.prefixes()
    words = ["gtrans", "train", train, "--valid", valid, "--test", test, "--output", folder / "run"]
    words += ["-s", corpus.languages[0], "-t", corpus.languages[1], "--minutes", corpus.minutes]
    if is_small:
        (folder / "plan.yaml").write_text(SMALL_PLAN)
        words += ["--config", folder / "plan.yaml", "--", *SMALL_FLAGS]
    return list(map(str, words))


def measure_corpus(report: Report, name: str, folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)  # an earlier run would be resumed
    folder.mkdir(parents=True)
    words, curve, line = command(CORPORA[name], folder, report.rehearsal), [], ""
    began = time.monotonic()
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        for line in process.stdout or ():
            sys.stderr.write(line)
            if found := VALIDATION.search(line):
                seconds, updates = round(time.monotonic() - began), int(found[1].replace(",", ""))
                curve.append([seconds, updates, float(found[2])])
                report.add(name, {"seconds": seconds, "updates": updates, "seconds, updates and greedy BLEU": curve})
    report.add(name, {"seconds": round(time.monotonic() - began, 1)})
    if process.returncode:
        return report.fail(name, line.strip())
    record = read_record(folder / "run")
    assert record.plan and record.trained and record.chosen and record.tested and record.tested.scores
    steps = Training(folder, folder / "run/checkpoints", []).records("train_inner")
    facts = {"plan": asdict(record.plan), "candidates": len(record.chosen.tried), "BLEU": record.tested.scores.bleu}
    facts["tokens a second"] = sum(step["wpb"] for step in steps) / len(steps) * curve[-1][1] / record.trained.seconds
    report.add(name, facts | {"signature": record.tested.scores.signatures["BLEU"]})


def tabulate(results: Results) -> Rows:
    rows: list[list[object]] = []
    for name, one in results.items():
        outcome = [""] * 5
        if plan := one.get("plan"):
            sizes = [plan["shape"]["width"], f"{plan['schedule']['max_tokens']:,}"]
            outcome = [*sizes, f"{one['tokens a second']:,.0f}", one["candidates"], f"{one['BLEU']:.2f}"]
        rows.append([name, f"{one['seconds'] / 60:.1f}", f"{one.get('updates', 0):,}", *outcome])
    return ["Corpus", "Minutes", "Updates", "Width", "Batch", "Tokens/s", "Candidates tried", "BLEU"], rows


def measure(report: Report, work: Path, names: list[str]) -> None:
    for name in names:
        measure_corpus(report, name, work / "train" / name)
