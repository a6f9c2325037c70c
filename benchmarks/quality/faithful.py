"""What checking each translation against its source changes, on text that is not captions.

The last release trains the models, so that its `Translator` and today's can run the very same weights.
"""

import argparse
import gettext
import gzip
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import polib
import sacrebleu

from gtrans_plugin import Translator
from gtrans_plugin.corpus.formats import read_corpus
from gtrans_plugin.text.casing import count_casing
from gtrans_plugin.text.lines import read_lines

from ..paths import ROOT, RUNS, public_corpus
from ..store import Store
from .faithfulness import has_numbers_or_fields, is_faithful

RELEASE = "757ba1d"
FOLDER = RUNS / "faithful"
LENGTHS = {"sorbian": "--minutes 12", "globalvoices": "--minutes 30 -- --max-update 750", "software": "--minutes 8"}
LINES, CASE_LINES, TIMED_LINES = 1000, 400, 300
SYSTEMS = {"before": f"commit {RELEASE}", "stored": "today, a stored folder", "new": "today, a new folder"}
CASES: dict[str, Callable[[str], str]] = {"capitals": str.upper, "Title Case": str.title, "lower case": str.lower}
TABLES = {
    "faithful": f"""`gtrans train` of commit {RELEASE} trained each model for 500 to 750 updates: on the 60,000
        Sorbian pairs, on Global Voices, and on the German catalogues of Debian's packages but Git's. Each cell gives
        that commit's `Translator`, then today's on the same folder, then today's on the folder with the list of words
        that `prepare` now adds. All run the exact ONNX export, on the first {LINES:,} lines of each test set; the rows
        on letter case take {CASE_LINES} and ignore case. Numbers and fields are judged by a separate, simpler
        program, over the sentences that have any in the source or the result. A time is CPU time over that commit's,
        on {TIMED_LINES} lines, as the median of three alternating runs.""",
    "faithful long lines": """The CPU time of everything but the search, for one line that repeats the unit, with the
        software model's vocabulary and a search that gives each sentence back.""",
}
# It runs under either version of the package, and answers each request on a line of its own.
WORKER = """
import json, sys, time
from gtrans_plugin import Translator
translator = Translator(sys.argv[1], cpu=True)
for request in sys.stdin:
    start = time.process_time()
    found = [ranked[0] for ranked in translator.stream_nbest(json.loads(request))]
    seconds = time.process_time() - start
    results = [[one.text, getattr(one, "confidence", one.score), getattr(one, "reasons", [])] for one in found]
    print(json.dumps([seconds, results]), flush=True)
"""


@dataclass(frozen=True)
class TestSet:
    model: str
    languages: tuple[str, str]
    sources: list[str]
    references: list[str] | None
    is_own_domain: bool = True


class Worker:
    """One system's `Translator`, in a process of its own."""

    def __init__(self, model: str, system: str, engine: str = "onnx") -> None:
        environment = released_environment() if system == "before" else dict(os.environ)
        command = [sys.executable, "-c", WORKER, str(model_folder(model, engine, has_casing=system == "new"))]
        pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        self.process: Any = subprocess.Popen(command, env=environment, cwd=FOLDER, text=True, **pipes)

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()

    def run(self, lines: list[str]) -> tuple[float, list[tuple[str, float, list[str]]]]:
        print(json.dumps(lines), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def texts(self, lines: list[str]) -> list[str]:
        return [text for text, _, _ in self.run(lines)[1]]


def released_environment() -> dict[str, str]:
    if not (code := FOLDER / RELEASE).exists():
        archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], check=True, capture_output=True).stdout
        code.mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", code], input=archive, check=True)
    return os.environ | {"PYTHONPATH": str(code)}


def released_gtrans(*arguments: object) -> None:
    command = ["gtrans", *map(str, arguments)]
    subprocess.run(command, env=released_environment(), cwd=FOLDER, stdout=sys.stderr, check=True)


def trained(model: str) -> Path:
    """Returns the model's run."""
    if not (FOLDER / model / "model").exists():
        sorbian = public_corpus("sorbian")
        corpus: list[object] = {
            "sorbian": lambda: [
                *(sorbian / "train.hsb-de", "-s", "hsb", "-t", "de"),
                *("--valid", sorbian / "devel.hsb-de", "--test", sorbian / "devel_test.hsb-de"),
            ],
            "globalvoices": lambda: [public_corpus("globalvoices-en-ca") / "all", "-s", "en", "-t", "ca"],
            "software": lambda: [debian_messages(), "-s", "en", "-t", "de"],
        }[model]()
        released_gtrans("train", *corpus, "--output", FOLDER / model, *LENGTHS[model].split())
    return FOLDER / model


def model_folder(model: str, engine: str, has_casing: bool) -> Path:
    stored = trained(model) / "model" if engine == "torch" else FOLDER / f"{model}-onnx"
    if not stored.exists():
        released_gtrans("export", trained(model) / "model", "--format", "onnx", "--output", stored)
    if not has_casing:
        return stored
    if not (new := FOLDER / f"{model}-{engine}-new").exists():
        shutil.copytree(stored, new)
        for text in (trained(model) / "text").glob("train.*"):
            count_casing(read_lines(text)).save(new, text.suffix[1:])
    return new


def debian_messages() -> Path:
    """The one-line messages of the German catalogues on this machine, without lists of names and without Git's."""
    messages: dict[str, str] = {}
    for path in sorted(Path("/usr/share/locale/de/LC_MESSAGES").glob("*.mo")):
        if path.name.startswith(("git", "iso_", "xkeyb")):
            continue
        try:
            with path.open("rb") as file:
                catalogue = gettext.GNUTranslations(file)._catalog  # type: ignore[attr-defined]
        except UnicodeDecodeError:
            continue
        for key, translation in catalogue.items():
            source, form = key if isinstance(key, tuple) else (key, 0)
            sides = [source.split("\x04")[-1].strip(), translation.strip()]
            if not form and all(side and "\n" not in side for side in sides):
                messages.setdefault(*(" ".join(side.split()) for side in sides))
    path = FOLDER / "software.jsonl"
    path.write_text("".join(json.dumps({"en": en, "de": de}) + "\n" for en, de in messages.items()))
    return path


@cache
def git_catalogue() -> Any:
    return polib.pofile(gzip.decompress((public_corpus("software") / "git.de.po.gz").read_bytes()).decode())


def test_sets() -> dict[str, TestSet]:
    def own(model: str, *languages: str) -> TestSet:
        sources, references = (list(read_lines(trained(model) / f"text/test.{one}"))[:LINES] for one in languages)
        return TestSet(model, (languages[0], languages[1]), sources, references)

    git = [one for one in git_catalogue().translated_entries() if one.msgstr and "\n" not in one.msgid + one.msgstr]
    news = [list(read_lines(public_corpus("ntrex") / f"newstest2019-{one}.txt.gz")) for one in ("src.eng", "ref.deu")]
    medical = [source for source, _ in read_corpus(str(public_corpus("tico19") / "all.en-fr.tmx.gz"), ("en", "fr"))]
    git, english_german = git[:LINES], ("en", "de")
    return {
        "Sorbian": own("sorbian", "hsb", "de"),
        "Global Voices": own("globalvoices", "en", "ca"),
        "Git's strings": TestSet("software", english_german, [one.msgid for one in git], [one.msgstr for one in git]),
        "NTREX, by the software model": TestSet("software", english_german, news[0][:LINES], news[1][:LINES], False),
        "TICO-19, by the news model": TestSet("globalvoices", ("en", "ca"), medical[:LINES], None, False),
    }


def measure_quality(test: TestSet, system: str) -> dict[str, float]:
    with Worker(test.model, system) as worker:
        texts, confidences, reasons = zip(*worker.run(test.sources)[1], strict=True)
        rows = [
            row for row in zip(test.sources, texts, reasons, strict=True) if any(map(has_numbers_or_fields, row[:2]))
        ]
        wrong = [why for source, text, why in rows if not is_faithful(source, text, test.languages)]
        figures: dict[str, float] = {"right": 100 * (1 - len(wrong) / len(rows)), "unflagged": wrong.count([])}
        figures["flagged"] = 100 * sum(map(bool, reasons)) / len(texts)
        if test.references is None:
            return figures
        figures["BLEU"] = sacrebleu.corpus_bleu(texts, [test.references], force=True).score
        figures["chrF"] = sacrebleu.corpus_chrf(texts, [test.references]).score
        each = [sacrebleu.sentence_chrf(text, [one]).score for text, one in zip(texts, test.references, strict=True)]
        tenths = [set(sorted(range(len(each)), key=by.__getitem__)[: len(each) // 10]) for by in (confidences, each)]
        figures["tenth"] = 100 * len(tenths[0] & tenths[1]) / len(tenths[0])
        if test.is_own_domain:
            written = {name: worker.texts(list(map(case, test.sources[:CASE_LINES]))) for name, case in CASES.items()}
            for name, found in {"clean": list(texts[:CASE_LINES]), **written}.items():
                score = sacrebleu.corpus_bleu(found, [test.references[:CASE_LINES]], lowercase=True, force=True)
                figures[name] = score.score
    return figures


def measure_msgfmt(system: str) -> int:
    """Fills the first messages of Git's catalogue, line breaks and all, and counts the errors of `msgfmt -c`."""
    catalogue = polib.POFile()
    catalogue.metadata = git_catalogue().metadata
    entries = [one for one in git_catalogue() if not one.msgid_plural and not one.obsolete][:LINES]
    with Worker("software", system) as worker:
        found = iter(worker.texts([line for entry in entries for line in entry.msgid.split("\n")]))
    for entry in entries:
        text = "\n".join(next(found) for _ in entry.msgid.split("\n"))
        flags = [flag for flag in entry.flags if flag != "fuzzy"]
        catalogue.append(polib.POEntry(msgid=entry.msgid, msgctxt=entry.msgctxt, msgstr=text, flags=flags))
    catalogue.save(str(path := FOLDER / f"git-{system}.po"))
    command = ["msgfmt", "-c", "-o", os.devnull, str(path)]
    errors = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"LC_ALL": "C"}).stderr
    return int(errors.split("found ")[-1].split()[0]) if "fatal error" in errors else 0


def measure_time(test: TestSet, engine: str) -> dict[str, float]:
    workers = {system: Worker(test.model, system, engine) for system in SYSTEMS}
    for worker in workers.values():
        worker.run(test.sources[-20:])
    rounds = [{name: one.run(test.sources[:TIMED_LINES])[0] for name, one in workers.items()} for _ in range(3)]
    for worker in workers.values():
        worker.__exit__()
    return {system: statistics.median(one[system] / one["before"] for one in rounds) for system in SYSTEMS}


def long_line_rows() -> list[list[str]]:
    from gtrans_plugin.inference.results import Hypothesis

    translator, rows = Translator(model_folder("software", "onnx", has_casing=True)), []
    translator.lines.search = lambda texts: ({at: [Hypothesis(one, -0.1, -1, 10)]} for at, one in enumerate(texts))
    for unit in ("A dog runs. ", "dog ", "a", ". ", "a.", '"a" (', "<a b=", "{a,{", "a %s "):
        seconds = []
        for size in (100_000, 1_000_000):
            start = time.process_time()
            translator.translate(unit * (size // len(unit)))
            seconds.append(time.process_time() - start)
        rows.append([f"`{unit}`", *(f"{one:.2f} s" for one in seconds)])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parts = ["quality", "time", "lines"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts, help="what to measure")
    parser.add_argument("--again", action="store_true", help="measure again what is stored")
    args = parser.parse_args()
    store, tests = Store.of(__file__, TABLES, again=args.again), test_sets()

    def figures(part: str, name: str, measure: Callable[[], Any]) -> Any:
        return store.measured(name, measure) if part in args.parts else store.get(name)

    found: dict[str, dict[str, dict[str, float]]] = {name: {system: {} for system in SYSTEMS} for name in tests}
    for name, test in tests.items():
        for system in SYSTEMS:
            found[name][system] |= figures("quality", f"{name}, {system}", partial(measure_quality, test, system)) or {}
        for engine in ("torch", "onnx") if test.is_own_domain else ():
            for system, ratio in (
                figures("time", f"{name}, {engine}", partial(measure_time, test, engine)) or {}
            ).items():
                found[name][system][engine] = ratio
    for system in SYSTEMS:
        if (errors := figures("quality", f"msgfmt, {system}", partial(measure_msgfmt, system))) is not None:
            found["Git's strings"][system]["msgfmt"] = errors

    labels = {
        "right": ("Numbers and fields right, %", ".1f"),
        "unflagged": ("Wrong and not flagged, sentences", ".0f"),
        "BLEU": ("BLEU", ".2f"),
        "chrF": ("chrF", ".2f"),
        "clean": ("BLEU without case, as written", ".1f"),
        **{name: (f"The same, in {name}", ".1f") for name in CASES},
        "msgfmt": ("Errors of `msgfmt -c`", ".0f"),
        "flagged": ("Lines flagged for review, %", ".0f"),
        "tenth": ("Worst tenth by chrF that is in the least confident tenth, %", ".0f"),
        "torch": ("Time under torch", ".2f"),
        "onnx": ("Time under ONNX", ".2f"),
    }
    rows = [
        [label, *(" / ".join(f"{one[key]:{form}}" for one in own.values() if key in one) for own in found.values())]
        for key, (label, form) in labels.items()
    ]
    store.record("faithful", ["Before / stored folder / new folder", *tests], rows)
    if "lines" in args.parts:
        store.record("faithful long lines", ["Unit", "100 kB", "1 MB"], long_line_rows())


if __name__ == "__main__":
    main()
