"""`gtrans train` on small corpora of mixed text, beside its last release and other toolkits, in equal time.

Each system, corpus and time is measured and stored by itself, and the table shows all that is stored. The runs are
timed by the clock, so they need a quiet machine. Without --systems, nothing is measured.
"""

import argparse
import json
import math
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

import sacrebleu
import sentencepiece

from gtrans_plugin.corpus.split import write_splits

from .. import inputs
from ..paths import ROOT, RUNS
from ..store import Store, read, usable_cores
from .faithful import RELEASE, released_environment
from .faithfulness import kept_shares
from .peers import MAX_LENGTH, PEERS, Job, Peer

TABLES = {
    "scarce": """Each row is one run. All systems get the same cleaned pairs, none of which shares a sentence with the
        validation or test set. The test sets are `devel_test` for Sorbian, the last 1,500 pairs of Global Voices, test
        2016 for Multi30k, and the pairs that `gtrans train` holds out of Tatoeba. `gtrans train` has its defaults, and
        its minutes are the whole command's. A peer's are its trainer's alone. It runs on our build of torch, without
        our package, trains a pre-LN Transformer of 4 + 4 layers of 128/256 with 4,000 subwords for the updates that fit
        the time, and decodes at beam 5. Its dropout is 0.1, or 0.2 from 15 epochs and 0.3 from 60. Its batch, and then
        its rate, is halved or doubled for as long as that raises the validation chrF of a trial, whose minutes are in
        brackets. A short trial favours small batches, so the run's batch is doubled for each fourfold of the trial's
        time, as long as 4,000 updates remain. Names are the capitalised words inside a source sentence, and numbers the
        runs of digits, that its reference has too. Of two shares, the first is the model's alone, and the second is
        with the command's own copying and checks."""
}
VOCAB_SIZE = 4000
FIRST_TRIAL = (4e-3, 2048)  # rate and batch
BATCHES, RATES = (512, 8192), (2.5e-4, 3.2e-2)  # the least and the most
TRIAL_SHARE, TRIAL_LINES = 0.2, 300
LEAST_UPDATES = 4000  # in far fewer, a plain Transformer may not learn to attend to its source at all
FEW_UPDATES, TIMED_TOKENS = 2, 100_000  # two short runs tell a trainer's start from its pace
TINY_LINES = {"train": 3000, "valid": 40, "test": 20}
# In a rehearsal our command ends by its updates, since it delivers no model that has learned nothing.
TINY_PLAN = {"layers": 1, "width": 64, "ffn_width": 128, "vocab_size": 1000, "max_tokens": 1024, "validate_every": 250}
TINY_FLAGS, TINY_LIMIT = ("--max-update", 250), 30  # minutes

Result = dict[str, Any]


@dataclass(frozen=True)
class Corpus:
    title: str
    minutes: float
    fetch: str  # a function of examples/lib/corpora.sh
    languages: tuple[str, str]
    files: Sequence[str]  # that it fetches: the training pairs, and the validation and test pairs if there are any


CORPORA = {
    "sorbian": Corpus("Sorbian hsb-de", 30, *inputs.SORBIAN),
    "globalvoices": Corpus("Global Voices en-ca", 10, *inputs.GLOBAL_VOICES),
    "multi30k": Corpus("Multi30k de-en", 10, *inputs.MULTI30K),
    "tatoeba": Corpus("Tatoeba en-fr", 10, *inputs.TATOEBA),
}


@dataclass(frozen=True)
class Version:
    """A version of our own command."""

    title: str
    environment: Callable[[], Mapping[str, str]]
    model_alone: Sequence[str]  # flags of its `gtrans translate`


OURS = {
    "gtrans": Version(
        "`gtrans train`", lambda: os.environ | {"PYTHONPATH": str(ROOT)}, ("--no-copy-spans", "--no-checks")
    ),
    RELEASE: Version(f"`gtrans train` of commit {RELEASE}", released_environment, ("--no-copy-spans",)),
}
SYSTEMS: dict[str, Version | Peer] = {**OURS, **PEERS}


class Contest:
    """The runs on one corpus."""

    def __init__(self, store: Store, name: str, is_tiny: bool) -> None:
        self.store, self.name, self.corpus, self.is_tiny = store, name, CORPORA[name], is_tiny
        self.folder = RUNS / ("scarce-tiny" if is_tiny else "scarce") / name

    @cached_property
    def text(self) -> Path:
        """The folder of the splits. They are cleaned once, so that no system learns a held-out sentence."""
        raw, folder, languages = self.folder / "raw", self.folder / "text", self.corpus.languages
        if not (folder / f"test.{languages[1]}").exists():
            inputs.from_library(self.corpus.fetch, raw)
            train, *held_out = (str(raw / name) for name in self.corpus.files)
            valid, test = held_out or (None, None)
            write_splits([train], languages, folder, valid=valid, test=test)
            for (split, count), language in product(TINY_LINES.items() if self.is_tiny else (), languages):
                _write(folder / f"{split}.{language}", inputs.lines_of(folder / f"{split}.{language}")[:count])
        return folder

    def lines(self, split: str) -> list[list[str]]:
        return [inputs.lines_of(self.text / f"{split}.{language}") for language in self.corpus.languages]

    def scores(self, alone: list[str], delivered: list[str] | None = None) -> Result:
        sources, references = self.lines("test")
        found: Result = {"test pairs": len(sources), "alone": kept_shares(sources, references, alone)}
        if delivered:
            found["delivered"] = kept_shares(sources, references, delivered)
        for name, metric in (("BLEU", sacrebleu.corpus_bleu), ("chrF", sacrebleu.corpus_chrf)):
            found[name] = round(metric(delivered or alone, [references]).score, 2)
        return found

    def gtrans(self, *arguments: object, system: str = "gtrans") -> None:
        """Runs a version of our command. It does so outside the repository, whose code its trainer would import."""
        command, version = ["gtrans", *map(str, arguments)], OURS[system]
        if subprocess.run(command, env=version.environment(), cwd=self.folder, stdout=sys.stderr).returncode:
            sys.exit(f"error: {shlex.join(command)} failed")

    def train(self, output: Path, minutes: float, *flags: object, system: str = "gtrans", **settings: object) -> float:
        """Runs `gtrans train` with `settings` as its config and `flags` for fairseq, and returns the seconds."""
        text, (source, target) = self.text, self.corpus.languages
        if self.is_tiny:
            settings, flags, minutes = settings | {"plan": TINY_PLAN}, (*flags, *TINY_FLAGS), TINY_LIMIT
        (config := self.folder / f"{output.name}.yaml").write_text(json.dumps(settings), "utf-8")
        arguments: list[object] = [text / "train", "--valid", text / "valid", "--test", text / "test"]
        arguments += ["-s", source, "-t", target, "--config", config, "--output", output, "--minutes", minutes]
        return _timed(lambda: self.gtrans("train", *arguments, "--", "--cpu", *flags, system=system))

    def run_ours(self, system: str, minutes: float) -> Result:
        output, sources = self.folder / f"{system}-{minutes:g}", self.text / f"test.{self.corpus.languages[0]}"

        def translated(name: str, *flags: str) -> list[str]:
            files = ["--input", sources, "--output", output / name]
            self.gtrans("translate", output / "model", *files, *flags, system=system)
            return inputs.lines_of(output / name)

        shutil.rmtree(output, ignore_errors=True)  # a run that went on would have the wrong time
        OURS[system].environment()  # it unpacks a release, which is not timed
        seconds = self.train(output, minutes, system=system)
        alone = translated("alone.txt", *OURS[system].model_alone)
        return {"seconds": seconds} | self.scores(alone, translated("delivered.txt"))

    @cached_property
    def subwords(self) -> Any:
        """The peers' subwords. Their text is written beside the model, without the longest pairs."""
        folder = self.folder / "subwords"
        if not (folder / "valid.tgt").exists():
            folder.mkdir(parents=True, exist_ok=True)
            sentencepiece.SentencePieceTrainer.train(
                sentence_iterator=(line for side in self.lines("train") for line in side),
                model_prefix=str(folder / "bpe"),
                model_type="bpe",
                vocab_size=VOCAB_SIZE,
                character_coverage=1.0,
                normalization_rule_name="identity",
                minloglevel=2,
            )
            model = sentencepiece.SentencePieceProcessor(model_file=str(folder / "bpe.model"))
            for split, most in (("train", None), ("valid", TRIAL_LINES)):
                pairs = zip(*(model.encode(side[:most], out_type=str) for side in self.lines(split)), strict=True)
                sides = zip(*(pair for pair in pairs if max(map(len, pair)) <= MAX_LENGTH), strict=True)
                for suffix, side in zip(("src", "tgt"), sides, strict=True):
                    _write(folder / f"{split}.{suffix}", [" ".join(pieces) for pieces in side])
        return sentencepiece.SentencePieceProcessor(model_file=str(folder / "bpe.model"))


class PeerRuns:
    """One peer's runs on one corpus. Its timings and trials are stored too, and serve each later run."""

    def __init__(self, contest: Contest, system: str) -> None:
        self.contest, self.peer, self.subwords = contest, PEERS[system], contest.subwords
        self.name = f"{system}, {contest.name}, {usable_cores()} cores"  # a pace holds for no other number
        self.folder, self.text = contest.folder / system, contest.folder / "subwords"
        self.is_warm = contest.is_tiny
        self.peer.prepare(self.text)
        self.epoch_tokens = len((self.text / "train.tgt").read_text("utf-8").split())

    def train(self, rate: float, batch: int, updates: int) -> tuple[Job, float]:
        """Trains from the start, and returns the seconds too. More epochs get more dropout."""
        epochs = updates * batch / self.epoch_tokens
        job = Job(self.text, self.folder, rate, batch, updates, 0.1 if epochs < 15 else 0.2 if epochs < 60 else 0.3)
        shutil.rmtree(self.folder, ignore_errors=True)
        print(f"{self.name}: {updates:,} updates of {batch:,} tokens at {rate:g}", file=sys.stderr)
        self.is_warm = True
        return job, _timed(lambda: self.peer.train(job))

    def translate(self, job: Job, lines: list[str]) -> list[str]:
        found = self.peer.translate(job, [" ".join(one) for one in self.subwords.encode(lines, out_type=str)])
        if len(found) != len(lines):
            sys.exit(f"error: {self.peer.title} gave {len(found)} lines for {len(lines)}; see {job.folder}")
        return [self.subwords.decode_pieces(line.split()) for line in found]

    def timing(self, batch: int, updates: int) -> Result:
        def measure() -> Result:
            if not self.is_warm:  # a first start reads the disk and compiles Python
                self.train(FIRST_TRIAL[0], batch, FEW_UPDATES)
            return {"updates": updates, "seconds": self.train(FIRST_TRIAL[0], batch, updates)[1]}

        return self.contest.store.measured(f"timing: {self.name}, {updates} updates of {batch}", measure)

    def updates_in(self, minutes: float, earlier: Result) -> int:
        """Scales the updates of an earlier run, without the time that the trainer takes to start and end."""
        start = self.timing(FIRST_TRIAL[1], FEW_UPDATES)["seconds"]
        pace = (earlier["updates"] - FEW_UPDATES) / max(earlier["seconds"] - start, 1)
        return FEW_UPDATES + max(1, round(pace * (60 * minutes - start)))

    def trial(self, minutes: float, rate: float, batch: int) -> Result:
        def measure() -> Result:
            timing = self.timing(batch, TIMED_TOKENS // batch // (4 if self.contest.is_tiny else 1))
            job, seconds = self.train(rate, batch, self.updates_in(minutes, timing))
            sources, references = (side[:: 1 + len(side) // TRIAL_LINES] for side in self.contest.lines("valid"))
            chrf = sacrebleu.corpus_chrf(self.translate(job, sources), [references]).score
            return {"updates": job.updates, "seconds": seconds, "validation chrF": round(chrf, 2)}

        return self.contest.store.measured(f"trial: {self.name}, {minutes:g} minutes, {rate:g}, {batch}", measure)

    def run(self, minutes: float, trial_minutes: float) -> Result:
        trial = partial(self.trial, trial_minutes)
        rate, batch = FIRST_TRIAL if self.contest.is_tiny else climb(lambda *one: trial(*one)["validation chrF"])

        def updates_at(size: int) -> int:
            return self.updates_in(minutes, trial(FIRST_TRIAL[0], size))  # the rate does not change the pace

        batch = for_longer_run(batch, minutes / trial_minutes, updates_at(batch))
        job, seconds = self.train(rate, batch, updates_at(batch))
        found = {"seconds": seconds, "updates": job.updates, "tuned": f"{rate:g}, {batch:,} ({trial_minutes:g})"}
        return found | self.contest.scores(self.translate(job, self.contest.lines("test")[0]))


def climb(quality: Callable[[float, int], float]) -> tuple[float, int]:
    """Returns a rate and a batch. It halves or doubles the batch for as long as that helps, and then the rate."""
    best: Any = FIRST_TRIAL
    for place, (least, most) in ((1, BATCHES), (0, RATES)):
        start = best
        for factor in (0.5, 2):
            while least <= (value := type(best[place])(best[place] * factor)) <= most:
                other = (*best[:place], value, *best[place + 1 :])
                if quality(*other) <= quality(*best):
                    break
                best = other
            if best != start:
                break
    return best


def for_longer_run(batch: int, times_as_long: float, updates: int) -> int:
    """Grows a trial's batch with the root of the time. `updates` are those that the run would make without that."""
    doublings = min(round(math.log(times_as_long, 4)), math.floor(math.log2(updates / LEAST_UPDATES)))
    return min(batch << max(0, doublings), BATCHES[1])


def record_table(store: Store) -> None:
    def share(one: Result, kind: str) -> str:
        shares = (one[way][kind] for way in ("alone", "delivered") if way in one)
        return " / ".join(f"{value:.0f}" for value in shares if value is not None)

    runs = [store.get(name) for name in read(store.path)["measurements"] if name.startswith("run: ")]
    runs.sort(key=lambda one: (list(CORPORA).index(one["corpus"]), one["minutes"], list(SYSTEMS).index(one["system"])))
    rows = [
        [
            *(CORPORA[one["corpus"]].title, SYSTEMS[one["system"]].title, f"{one['seconds'] / 60:.1f}"),
            *(f"{one['BLEU']:.2f}", f"{one['chrF']:.2f}", share(one, "names"), share(one, "numbers")),
            one.get("tuned", ""),
        ]
        for one in runs
    ]
    header = ["Corpus", "System", "Minutes", "BLEU", "chrF", "Names kept, %", "Numbers kept, %", "Rate, batch (trial)"]
    if rows:
        store.record("scarce", header, rows)


def _timed(work: Callable[[], object]) -> float:
    began = time.monotonic()
    work()
    return round(time.monotonic() - began, 1)


def _write(path: Path, lines: list[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")


def measure(contest: Contest, system: str, minutes: float, trial_minutes: float) -> Result:
    if system in OURS:
        found = contest.run_ours(system, minutes)
    else:
        found = PeerRuns(contest, system).run(minutes, trial_minutes)
    return {"system": system, "corpus": contest.name, "minutes": minutes, **found}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--systems", nargs="+", choices=SYSTEMS, default=[])
    add("--corpora", nargs="+", choices=CORPORA, default=list(CORPORA))
    add("--minutes", type=float, help="for each run (default: 30 for Sorbian, and 10 for the others)")
    add("--trial-minutes", type=float, help="for each of a peer's five or more trials (default: a fifth of a run)")
    add("--again", action="store_true", help="repeat the runs and trials whose scores are stored, too")
    add("--tiny", action="store_true", help="a few lines and one trial, to see that the script works")
    args = parser.parse_args()
    store = Store.of(__file__, TABLES, args.again, rehearsal=args.tiny)
    store.command = "bash benchmarks/run.sh scarce --systems SYSTEM --corpora CORPUS --minutes N"
    for name, system in product(args.corpora, args.systems):
        minutes = args.minutes or (0.1 if args.tiny else CORPORA[name].minutes)
        trial_minutes = args.trial_minutes or TRIAL_SHARE * minutes
        run = partial(measure, Contest(store, name, args.tiny), system, minutes, trial_minutes)
        store.measured(f"run: {system}, {name}, {minutes:g} minutes", run)
        record_table(store)
    if not args.systems:
        record_table(store)


if __name__ == "__main__":
    main()
