"""t5-small adapted to TICO-19 English-French by the clock: `gtrans train --from` beside transformers' Seq2SeqTrainer.

Each of the --parts can be run alone, and goes on where it was stopped. Only `scores` may share the machine. What the
store holds is not measured again without --again.
"""

import argparse
import gzip
import json
import logging
import math
import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from xml.etree import ElementTree

from gtrans_plugin import Scorer, Translator
from gtrans_plugin.analysis.scores import evaluate
from gtrans_plugin.device import Device
from gtrans_plugin.store.checkpoint import read_checkpoint
from gtrans_plugin.store.folder import is_model_folder
from gtrans_plugin.text.lines import read_lines
from gtrans_plugin.training.drift import write_mixture
from gtrans_plugin.training.launch import Training

from .. import inputs
from ..paths import ROOT, RUNS, public_corpus
from ..store import Store, markdown

TABLES = {
    "adaptation": """`google-t5/t5-small` is fine-tuned on TICO-19 English-French, once by each tool, for 15 minutes
        from the command's start. Whole documents are held out for validation and for the test, which has 381 lines.
        One whose French is another document's is not used.
        The old domain is 500 lines of NTREX's news. Neither tool sees either test set. `Seq2SeqTrainer` trains
        every weight, with batches of 16 sentences of like length, the faster of bf16 and fp32, and a rate that falls to
        0 by the clock: the best of four, by validation loss after two core-minutes. `gtrans train` has its defaults,
        which were chosen on the same validation set and on other lines of NTREX. Its time includes the import and its
        own tests. It also drops 274 of the 2,469 training pairs, which are misaligned in the memory, and the peer
        trains on those. `gtrans translate` decodes every model, with a beam of 4 and a length penalty of 1."""
}
MODEL = "google-t5/t5-small"
LANGUAGES = ("en", "fr")
DIRECTION: dict[str, Any] = {"source_lang": "en", "target_lang": "fr"}
HELD_OUT = {
    "valid": "PubMed_11 Wikinews_2 Wikinews_3 Wikipedia_handpicked_7 wiki_7 wiki_11 wiki_20",
    "test": "PubMed_6 PubMed_9 Wikinews_4 Wikipedia_handpicked_3 Wikisource_1 wiki_10 wiki_13 wiki_29",
    "misaligned": "Wikinews_1",  # its French lines are another document's
}
TESTS = {"test": "TICO-19", "news": "NTREX"}
PEER_RATES = (1e-4, 3e-4, 1e-3, 3e-3)
OUR_PLANS = ("lr: 7e-4", "lr: 2e-3", "lr: 6e-3")
TRIAL_SPLITS = ("valid", "news-valid")
TRIAL_OVERHEAD = 1  # the core-minutes of a trial of ours that are no training

Result = dict[str, Any]
Pair = tuple[str, str]


@dataclass(frozen=True)
class Scale:
    name: str
    minutes: float
    trial_core_minutes: float
    test_lines: int  # at most, of each set
    valid_lines: int
    rates: int  # how many are tried


FULL = Scale("adaptation", 15, 2, 500, 240, 4)
TINY = Scale("adaptation-tiny", 0.5, 0.4, 10, 20, 1)


def tico19() -> dict[str, list[Pair]]:
    """Splits the memory by document. A pair is left out if an earlier split has either of its sentences."""
    with gzip.open(public_corpus("tico19") / "all.en-fr.tmx.gz") as file:
        units = list(ElementTree.parse(file).iter("tu"))
    split_of = {document: split for split, documents in HELD_OUT.items() for document in documents.split()}
    splits: dict[str, list[Pair]] = {"test": [], "misaligned": [], "valid": [], "train": []}
    for unit in units:
        english, french = (" ".join("".join(segment.itertext()).split()) for segment in unit.iter("seg"))
        splits[split_of.get(unit.attrib["tuid"].partition(":")[0], "train")].append((english, french))
    taken: set[str] = set()
    for split, pairs in splits.items():
        splits[split] = [pair for pair in dict.fromkeys(pairs) if taken.isdisjoint(map(_letters, pair))]
        taken.update(_letters(sentence) for pair in splits[split] for sentence in pair)
    return splits


def _letters(sentence: str) -> str:
    return re.sub(r"[\W\d]", "", sentence.casefold())


def news() -> list[Pair]:
    files = (public_corpus("ntrex") / f"newstest2019-{name}.txt.gz" for name in ("src.eng", "ref.fra"))
    english, french = ([" ".join(line.split()) for line in read_lines(path)] for path in files)
    return list(zip(english, french, strict=True))


def spread(pairs: list[Pair], most: int) -> list[Pair]:
    count = min(most, len(pairs))
    return [pairs[place * len(pairs) // count] for place in range(count)]


class Benchmark:
    def __init__(self, store: Store, scale: Scale, args: argparse.Namespace) -> None:
        self.args = args
        self.store, self.scale, self.folder = store, scale, RUNS / scale.name
        self.text, self.device = self.folder / "text", Device.find()
        self.trial_minutes = (args.trial_core_minutes or scale.trial_core_minutes) / self.device.threads
        self.text.mkdir(parents=True, exist_ok=True)
        splits = tico19()
        valid = spread(splits["valid"], scale.valid_lines)
        # `gtrans train` wants a test set too. It gets a part of the validation pairs for that.
        splits |= {"valid": valid, "own-valid": valid[1::3] + valid[2::3], "own-test": valid[::3]}
        splits |= {"test": spread(splits["test"], scale.test_lines), "news": spread(news(), scale.test_lines)}
        splits["news-valid"] = spread([pair for pair in news() if pair not in splits["news"]], scale.valid_lines)
        splits |= {"few-valid": valid[::2][:10], "few-test": valid[1::2][:2]}  # a trial is scored here, not by itself
        for split, pairs in splits.items():
            for language, side in zip(LANGUAGES, zip(*pairs, strict=True), strict=True):
                (self.text / f"{split}.{language}").write_text("".join(f"{line}\n" for line in side), "utf-8")

    def imported(self, model: Path | str, name: str) -> Path:
        if not is_model_folder(folder := self.folder / name):
            inputs.call("gtrans", "import", model, "--output", folder)
        return folder

    def train_peer(self, folder: str, minutes: float, rate: float, bf16: bool) -> Result:
        """It has the same settings of the allocator and of oneDNN as our trainer."""
        shutil.rmtree(self.folder / f"{folder}-imported", ignore_errors=True)
        settings = {"name": MODEL, "text": str(self.text), "output": str(self.folder / folder), "rate": rate}
        settings |= {"bf16": bf16, "deadline": time.time() + 60 * minutes}
        command = [sys.executable, "-m", "benchmarks.quality.trainer_peer", json.dumps(settings)]
        environment = os.environ | self.device.environment()
        done = subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True, check=True)
        return {"minutes": minutes, "rate": rate, "bf16": bf16} | json.loads(done.stdout.splitlines()[-1])

    def tune_peer(self) -> tuple[float, bool]:
        def trial(rate: float, bf16: bool) -> Result:
            train = partial(self.train_peer, "trial", self.trial_minutes, rate, bf16)
            return self.store.measured(f"peer's trial at {rate:g} in {'bf16' if bf16 else 'fp32'}", train)

        rates = PEER_RATES[: self.scale.rates]
        precisions = (True, False)[: self.scale.rates] if self.device.cpu_has_bf16 else (False,)
        bf16 = max(precisions, key=lambda half: trial(rates[0], half)["updates"])
        return min(rates, key=lambda rate: trial(rate, bf16)["loss"]), bf16

    def peer(self) -> None:
        self.store.measured("peer's training", partial(self.train_peer, "peer", self.scale.minutes, *self.tune_peer()))

    def train_ours(self, folder: Path, start: Path | str, held_out: str, minutes: float, plan: str) -> Result:
        """A run that is not delivered still has its checkpoint."""
        shutil.rmtree(folder, ignore_errors=True)
        (config := folder.with_suffix(".yaml")).write_text(f"plan: {{{plan}}}\n", "utf-8")
        command = ["gtrans", "train", self.text / "train", "-s", "en", "-t", "fr", "--from", start, "--config", config]
        command += [word for split in ("valid", "test") for word in (f"--{split}", self.text / f"{held_out}-{split}")]
        from huggingface_hub.constants import HF_HOME  # both tools find the download there

        began = time.monotonic()
        with TemporaryDirectory(dir=self.folder) as cache:  # so that the import takes its time
            environment = os.environ | {"XDG_CACHE_HOME": cache, "HF_HOME": HF_HOME}
            words = map(str, [*command, "--output", folder, "--minutes", minutes])
            subprocess.run(list(words), env=environment, stdout=sys.stderr)
        seconds, training = time.monotonic() - began, Training(folder / "data", folder / "checkpoints", [])
        if not training.last_checkpoint.is_file():
            sys.exit(f"error: gtrans train failed in {folder}")
        last = training.records("valid")[-1]
        figures = {"seconds": round(seconds), "training seconds": round(training.seconds_trained())}
        return {"plan": plan, **figures, "updates": int(last["num_updates"]), "loss": last["nll_loss"]}

    def tune_ours(self) -> None:
        """Prints each plan's validation scores at each share of the starting weights. They stay under runs/."""
        trials = Store(self.folder / "trials.json", {}, "", self.args.again)
        start, rows = self.imported(MODEL, "imported"), []
        minutes, metric = self.trial_minutes + TRIAL_OVERHEAD / self.device.threads, self.args.metric
        before = trials.measured(f"before, {metric}", partial(self.validate, start))
        for plan in self.args.plans or OUR_PLANS[: self.scale.rates]:
            name = f"{plan}, {minutes:g} minutes"
            folder = self.folder / re.sub(r"\W+", "-", f"trial {name}")
            run = trials.measured(name, partial(self.train_ours, folder, start, "few", minutes, plan))
            for share in self.args.shares:
                found = trials.measured(f"{name}, {share:g}, {metric}", partial(self.validate_mixture, folder, share))
                rows.append([plan, run["training seconds"], run["updates"], share, *found])
        header = ["Plan", "Seconds", "Updates", "Start's share", *(f"{title} {metric}" for title in TESTS.values())]
        print(markdown(header, [["before", 0, 0, 1, *before], *rows]))

    def validate_mixture(self, run: Path, share: float) -> list[float]:
        start = read_checkpoint(self.folder / "imported/model.pt")["model"]
        with TemporaryDirectory(dir=self.folder) as scratch:
            write_mixture(run / "checkpoints/checkpoint_last.pt", False, start, share, Path(scratch, "mixed.pt"))
            return self.validate(run / "data", Path(scratch, "mixed.pt"))

    def validate(self, *model: Path) -> list[float]:
        """Gives each domain's BLEU, or else its loss in bits for a character, which no vocabulary changes."""
        texts = [[inputs.lines_of(self.text / f"{split}.{one}") for one in LANGUAGES] for split in TRIAL_SPLITS]
        if self.args.metric == "BLEU":
            translate = Translator(*model, **DIRECTION, beam=4, lenpen=1.0).translate
            results = (evaluate({"": translate(sources)}, targets, language="fr") for sources, targets in texts)
            return [result["systems"][0]["BLEU"] for result in results]
        log_probs = Scorer(*model, **DIRECTION).log_probs
        bits = (-sum(log_probs(targets, sources)) / math.log(2) / sum(map(len, targets)) for sources, targets in texts)
        return [round(one, 4) for one in bits]

    def ours(self) -> None:
        (plan,) = self.args.plans or [""]
        train = partial(self.train_ours, self.folder / "ours", MODEL, "own", self.scale.minutes, plan)
        self.store.measured("our training", train)

    def score(self, system: str, model: Path) -> Result:
        """Decodes the test sets, and keeps the translations beside the text."""
        translator = Translator(model, **DIRECTION, beam=4, lenpen=1.0)
        result: Result = {}
        for split, title in TESTS.items():
            sources, references = (inputs.lines_of(self.text / f"{split}.{language}") for language in LANGUAGES)
            lines = translator.translate(sources)
            (self.text / f"{split}.{system}.txt").write_text("".join(f"{line}\n" for line in lines), "utf-8")
            (scored,) = evaluate({system: lines}, references, language="fr")["systems"]
            result |= {f"{title} {metric}": scored[metric] for metric in ("BLEU", "chrF")}
        return result

    def scores(self) -> None:
        """Scores the models that there are so far."""
        measured, get = self.store.measured, self.store.get
        found = {"t5-small": measured("before", lambda: self.score("before", self.imported(MODEL, "imported")))}
        if get("peer's training"):
            peer = partial(self.imported, self.folder / "peer", "peer-imported")
            found["after `Seq2SeqTrainer`"] = measured("peer", lambda: self.score("peer", peer()))
        if get("our training"):
            found["after `gtrans train`"] = measured("ours", lambda: self.score("ours", self.folder / "ours/model"))
        columns = [f"{title} {metric}" for title in TESTS.values() for metric in ("BLEU", "chrF")]
        rows = [[title, *(f"{scores[column]:.2f}" for column in columns)] for title, scores in found.items()]
        self.store.record("adaptation", ["Model", *columns], rows)


PARTS = {
    name.replace("_", "-"): getattr(Benchmark, name) for name in ("tune_peer", "peer", "tune_ours", "ours", "scores")
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=["peer", "ours", "scores"])
    parser.add_argument("--plans", nargs="+", metavar="YAML", help="keys of the plan to try, like 'lr: 3e-3, lora: 16'")
    parser.add_argument("--shares", nargs="+", type=float, default=[0, 0.25], help="of the starting weights, to score")
    parser.add_argument("--metric", choices=["loss", "BLEU"], default="loss", help="for tune-ours; BLEU takes longer")
    parser.add_argument("--trial-core-minutes", type=float, metavar="N", help="the length of a trial's training")
    parser.add_argument("--again", action="store_true", help="repeat what is stored, too")
    parser.add_argument("--tiny", action="store_true", help="short runs and a few lines, to see that the script works")
    args = parser.parse_args()
    logging.disable(logging.INFO)
    store = Store.of(__file__, TABLES, args.again, rehearsal=args.tiny)
    benchmark = Benchmark(store, TINY if args.tiny else FULL, args)
    for part in args.parts:
        PARTS[part](benchmark)


if __name__ == "__main__":
    main()
