"""t5-small adapted to TICO-19 English-French by the clock: `gtrans train --from` beside transformers' Seq2SeqTrainer.

Run it on a quiet machine. What the store holds is not measured again without --again.
"""

import argparse
import gzip
import json
import logging
import os
import re
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import torch
import transformers

from gtrans_plugin.analysis.scores import evaluate
from gtrans_plugin.device import Device
from gtrans_plugin.text.lines import read_lines

from .. import inputs
from ..paths import ROOT, RUNS, public_corpus
from ..store import Store
from .trainer_peer import PROMPT

TABLES = {
    "adaptation": """`google-t5/t5-small` is fine-tuned on TICO-19 English-French, once by each tool, for 15 minutes
        from the command's start. Whole documents are held out for validation and for the test. The old domain is 500
        lines of NTREX's news, which neither tool sees. `Seq2SeqTrainer` has batches of 16 sentences of like length, the
        faster of bf16 and fp32, and a rate that falls to 0 by the clock, the best of three in one-minute runs by
        validation loss. `gtrans train` has its defaults. transformers decodes every model, with a beam of 4."""
}
MODEL = "google-t5/t5-small"
HELD_OUT = {
    "valid": "PubMed_11 Wikinews_2 Wikinews_3 Wikipedia_handpicked_7 wiki_7 wiki_11 wiki_20",
    "test": "PubMed_6 PubMed_9 Wikinews_1 Wikinews_4 Wikipedia_handpicked_3 Wikisource_1 wiki_10 wiki_13 wiki_29",
}
TESTS = {"test": "TICO-19", "news": "NTREX"}
RATES = (1e-4, 3e-4, 1e-3)
BEAM, BATCH = 4, 16

Result = dict[str, Any]
Pair = tuple[str, str]


@dataclass(frozen=True)
class Scale:
    name: str
    minutes: float
    trial_minutes: float
    held_out_lines: int  # at most, of each set
    rates: tuple[float, ...]


FULL = Scale("adaptation", 15, 1, 500, RATES)
TINY = Scale("adaptation-tiny", 0.5, 0.5, 10, RATES[:1])


def tico19() -> dict[str, list[Pair]]:
    """Splits the memory by document. A pair is left out if an earlier split has either of its sentences."""
    with gzip.open(public_corpus("tico19") / "all.en-fr.tmx.gz") as file:
        units = list(ElementTree.parse(file).iter("tu"))
    split_of = {document: split for split, documents in HELD_OUT.items() for document in documents.split()}
    splits: dict[str, list[Pair]] = {"test": [], "valid": [], "train": []}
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
    def __init__(self, store: Store, scale: Scale) -> None:
        self.store, self.scale, self.folder = store, scale, RUNS / scale.name
        self.text = self.folder / "text"
        self.text.mkdir(parents=True, exist_ok=True)
        for split, pairs in (tico19() | {"news": news()}).items():
            kept = pairs if split == "train" else spread(pairs, scale.held_out_lines)
            for language, side in zip(("en", "fr"), zip(*kept, strict=True), strict=True):
                (self.text / f"{split}.{language}").write_text("".join(f"{line}\n" for line in side), "utf-8")

    @torch.inference_mode()
    def scores(self, system: str, model_folder: Path | str) -> Result:
        """Decodes the test sets with transformers, and keeps the translations beside the text."""
        tokenizer = transformers.AutoTokenizer.from_pretrained(model_folder)
        model = transformers.AutoModelForSeq2SeqLM.from_pretrained(model_folder)
        result = {}
        for split, title in TESTS.items():
            sources, references = (inputs.lines_of(self.text / f"{split}.{language}") for language in ("en", "fr"))
            order, lines = sorted(range(len(sources)), key=lambda line: len(sources[line])), [""] * len(sources)
            for first in range(0, len(order), BATCH):
                chosen = order[first : first + BATCH]
                batch = tokenizer([PROMPT + sources[line] for line in chosen], padding=True, return_tensors="pt")
                limit = 2 * batch.input_ids.size(1) + 10
                ids = model.generate(**batch, num_beams=BEAM, length_penalty=1.0, early_stopping=True, max_length=limit)
                texts = tokenizer.batch_decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
                for line, text in zip(chosen, texts, strict=True):
                    lines[line] = text
            (self.text / f"{split}.{system}.txt").write_text("".join(f"{line}\n" for line in lines), "utf-8")
            (scored,) = evaluate({system: lines}, references, language="fr")["systems"]
            result |= {f"{title} {metric}": scored[metric] for metric in ("BLEU", "chrF")}
        return result

    def train_peer(self, folder: str, minutes: float, rate: float, bf16: bool) -> Result:
        """It has the same settings of the allocator and of oneDNN as our trainer."""
        settings = {"name": MODEL, "text": str(self.text), "output": str(self.folder / folder), "rate": rate}
        settings |= {"bf16": bf16, "deadline": time.time() + 60 * minutes}
        command = [sys.executable, "-m", "benchmarks.quality.trainer_peer", json.dumps(settings)]
        environment = os.environ | Device.find().environment()
        done = subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True, check=True)
        return {"minutes": minutes, "rate": rate, "bf16": bf16} | json.loads(done.stdout.splitlines()[-1])

    def trial(self, rate: float, bf16: bool) -> Result:
        train = partial(self.train_peer, "trial", self.scale.trial_minutes, rate, bf16)
        return self.store.measured(f"peer's trial at {rate:g} in {'bf16' if bf16 else 'fp32'}", train)

    def before(self) -> None:
        self.store.measured("before", partial(self.scores, "before", MODEL))

    def peer(self) -> None:
        rates = self.scale.rates
        precisions = (False, True) if Device.find().cpu_has_bf16 else (False,)
        bf16 = max(precisions, key=lambda half: self.trial(rates[0], half)["updates"])
        rate = min(rates, key=lambda one: self.trial(one, bf16)["loss"])
        self.store.measured("peer's training", partial(self.train_peer, "peer", self.scale.minutes, rate, bf16))
        self.store.measured("peer", partial(self.scores, "peer", self.folder / "peer"))

    def train_ours(self) -> Result:
        shutil.rmtree(output := self.folder / "ours", ignore_errors=True)
        held_out = ["--valid", self.text / "valid", "--test", self.text / "test"]
        options = ["-s", "en", "-t", "fr", "--from", MODEL, "--output", output, "--minutes", self.scale.minutes]
        start = time.monotonic()
        command = ["gtrans", "train", self.text / "train", *held_out, *options]
        subprocess.run([str(word) for word in command], stdout=sys.stderr, check=True)
        return {"minutes": round((time.monotonic() - start) / 60, 1)}

    def test_ours(self) -> Result:
        shutil.rmtree(exported := self.folder / "ours-huggingface", ignore_errors=True)
        inputs.call("gtrans", "export", self.folder / "ours/model", "--format", "huggingface", "--output", exported)
        return self.scores("ours", exported)

    def ours(self) -> None:
        self.store.measured("our training", self.train_ours)
        self.store.measured("ours", self.test_ours)

    def record(self) -> None:
        systems = {"before": "t5-small", "peer": "after `Seq2SeqTrainer`", "ours": "after `gtrans train`"}
        columns = [f"{title} {metric}" for title in TESTS.values() for metric in ("BLEU", "chrF")]
        found = {title: scores for name, title in systems.items() if (scores := self.store.get(name))}
        rows = [[title, *(f"{scores[column]:.2f}" for column in columns)] for title, scores in found.items()]
        self.store.record("adaptation", ["Model", *columns], rows)


PARTS = {"before": Benchmark.before, "peer": Benchmark.peer, "ours": Benchmark.ours}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--again", action="store_true", help="repeat what is stored, too")
    parser.add_argument("--tiny", action="store_true", help="short runs and a few lines, to see that the script works")
    args = parser.parse_args()
    logging.disable(logging.INFO)
    benchmark = Benchmark(Store.of(__file__, TABLES, args.again, rehearsal=args.tiny), TINY if args.tiny else FULL)
    for part in args.parts:
        PARTS[part](benchmark)
    benchmark.record()


if __name__ == "__main__":
    main()
