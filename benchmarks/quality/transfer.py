"""What a starting model brings and loses: transfer to a new language, and forgetting of the old domain.

Each run is stored by itself, and is timed by the clock, so they need a quiet machine.
"""

import argparse
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from gtrans_plugin import Translator
from gtrans_plugin.analysis.scores import evaluate
from gtrans_plugin.text.lines import read_lines
from gtrans_plugin.training.record import read_record

from .. import inputs
from ..paths import RUNS, public_corpus
from ..store import Store

TABLES = {
    "transfer": """A model is trained on Multi30k's Czech and German for 3 minutes. Both runs then have 4 minutes for
        5,000 pairs of Upper Sorbian and German, evenly spread over WMT20's training set, and the defaults of
        `gtrans train`. They are validated on 300 pairs of `devel`, and tested on 1,000 of `devel_test`.""",
    "forgetting": """A model is trained on Multi30k's English and French for 3 minutes, and each run fine-tunes it on
        5,000 pairs of Tatoeba for 2 minutes. The new domain is 500 other pairs of Tatoeba, and the old one Multi30k's
        test 2016. The corpus of `--retain` is Multi30k's training set.""",
}
Pairs = Sequence[Sequence[str]]


class Benchmark:
    def __init__(self, store: Store, is_tiny: bool) -> None:
        self.store, self.scale = store, 0.25 if is_tiny else 1
        self.folder = RUNS / ("transfer-tiny" if is_tiny else "transfer")
        self.folder.mkdir(parents=True, exist_ok=True)

    def table(self, name: str, pairs: Pairs, count: int) -> Path:
        """Writes so many of the pairs, evenly spread."""
        count = round(count * self.scale)
        chosen = (pairs[place * len(pairs) // count] for place in range(count))
        (path := self.folder / f"{name}.tsv").write_text("".join("\t".join(pair) + "\n" for pair in chosen), "utf-8")
        return path

    def train(self, name: str, minutes: float, corpus: Path, languages: str, *flags: object) -> Path:
        source, target = languages.split("-")
        shutil.rmtree(output := self.folder / name, ignore_errors=True)  # a run that went on would have the wrong time
        arguments = ["-s", source, "-t", target, "--output", output, "--minutes", minutes * self.scale, *flags]
        inputs.call("gtrans", "train", corpus, *arguments)
        return output

    def captions(self, languages: str) -> Path:
        """Gives the model that a table's runs start from."""
        if not (model := self.folder / languages / "model").exists():
            self.train(languages, 3, public_corpus("multi30k") / "raw/train", languages)
        return model

    def transfer(self) -> None:
        def pairs(split: str) -> Pairs:
            return _pairs(public_corpus("sorbian") / f"{split}.hsb-de", "hsb", "de")

        corpus = self.table("sorbian", pairs("train"), 5000)
        given = ["--valid", self.table("devel", pairs("devel"), 300)]
        given += ["--test", self.table("devel_test", pairs("devel_test"), 1000)]

        def measure(name: str, has_start: bool) -> dict[str, Any]:
            start = ["--from", self.captions("cs-de")] if has_start else []
            record = read_record(self.train(name, 4, corpus, "hsb-de", *given, *start))
            assert record.tested and record.tested.scores
            added = record.grown.rows if record.grown else 0
            return {"BLEU": record.tested.scores.bleu, "chrF": record.tested.scores.chrf, "new symbols": added}

        rows = []
        for title, name in (("nothing", "from-nothing"), ("the Czech model", "from-czech")):
            found = self.store.measured(name, partial(measure, name, name == "from-czech"))
            rows.append([title, found["new symbols"] or "", f"{found['BLEU']:.2f}", f"{found['chrF']:.2f}"])
        self.store.record("transfer", ["Start", "New symbols", "BLEU", "chrF"], rows)

    def forgetting(self) -> None:
        (file,) = public_corpus("tatoeba-en-fr").glob("fra.txt*")
        tatoeba, old = [line.split("\t")[:2] for line in read_lines(file)], public_corpus("multi30k") / "raw"
        corpus, test = self.table("tatoeba", tatoeba, 5000), self.table("tatoeba-test", tatoeba[13:], 500)
        domains = [[line.split("\t") for line in read_lines(test)], _pairs(old / "test_2016_flickr", "en", "fr")]
        (whole := self.folder / "whole.yaml").write_text("plan: {start_share: 0}\n")
        runs = {"`start_share: 0`": ["--config", whole], "the defaults": [], "`--retain`": ["--retain", old / "train"]}

        def scores(flags: Sequence[object] | None) -> list[float]:
            model = self.captions("en-fr")
            if flags is not None:
                model = self.train("tuned", 2, corpus, "en-fr", "--test", test, "--from", model, *flags) / "model"
            translate = Translator(model).translate
            sides = (list(map(list, zip(*pairs, strict=True))) for pairs in domains)
            return [evaluate({"": translate(one)}, other, language="fr")["systems"][0]["BLEU"] for one, other in sides]

        rows = [
            [title, *(f"{bleu:.2f}" for bleu in self.store.measured(title, partial(scores, flags)))]
            for title, flags in {"before": None, **{f"after, with {title}": own for title, own in runs.items()}}.items()
        ]
        self.store.record("forgetting", ["Model", "New domain BLEU", "Old domain BLEU"], rows)


def _pairs(prefix: Path, *languages: str) -> Pairs:
    return list(zip(*(read_lines(Path(f"{prefix}.{language}.gz")) for language in languages), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--again", action="store_true", help="repeat what is stored, too")
    parser.add_argument("--tiny", action="store_true", help="a quarter of the pairs and the time, to see that it works")
    args = parser.parse_args()
    benchmark = Benchmark(Store.of(__file__, TABLES, args.again, rehearsal=args.tiny), args.tiny)
    for part in args.parts:
        getattr(benchmark, part)()


if __name__ == "__main__":
    main()
