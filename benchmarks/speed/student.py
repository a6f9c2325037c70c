"""A distilled student under ONNX, beside tuned CTranslate2 on plain Transformers of its teacher's size and its own.

Each part is a command of its own, which goes on after a stop and stores its score at once. The four trainings and the
race are timed by the clock, so they need a quiet machine. The race takes about five minutes on two cores.
"""

import argparse
import json
import logging
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .. import inputs
from ..store import Store
from . import decoding, deploy, racing, workers
from .workloads import BATCH_SIZES, Workload

if TYPE_CHECKING:  # it imports our package, which CTranslate2's processes must not
    from ..quality.scarce import Contest

SINGLY = 200
TABLES = {
    "student": f"""`gtrans train` trains every model on the corpus, for the minutes shown, which for a student include
        its teacher's translating. The plain Transformers are pre-LN ones with the layers, widths and vocabulary size of
        the teacher and of the student, and the smaller one learns from the same teacher. Tuned CTranslate2 has the
        fastest of int8, our shortlist as its vocabulary map, and a lower beam patience that loses under
        {deploy.BLEU_BOUND} BLEU on the validation set. The test set is translated 64 sentences at a time, or its first
        {SINGLY} singly. The search alone is timed and scored, but for each corpus's last row, which goes from text to
        text with the checks. The sizes are of the files, and CTranslate2's hold fp32, which it converts as it loads.
        {racing.METHOD}"""
}
PLAIN = ("--arch", "admin_tiny", "--residual", "pre")
TRAININGS = ("teacher", "student", "plain-teacher", "plain-student")
HEADER = ["Corpus", "Model and engine", "Layers", "Minutes", "MB", "Beam", "BLEU", *BATCH_SIZES]
SEARCH_ALONE = {"checks": False, "copy_spans": False}


@dataclass(frozen=True)
class Entrant:
    """One row of the race. `seconds` takes the lines and the batch size, and is sent to a process of its own."""

    model: Path  # the model folder that it was exported from
    weights: Path
    beam: int
    translate: Callable[[list[str]], list[str]]
    seconds: Callable[[list[str], int], float]


class Lesson:
    """The models of one corpus."""

    def __init__(self, contest: "Contest", teacher: Path | None) -> None:
        self.contest, self.given_teacher = contest, teacher and teacher.absolute()

    def run(self, part: str) -> Path:
        return self.contest.folder / part

    def model(self, part: str) -> Path:
        model = self.given_teacher if part == "teacher" and self.given_teacher else self.run(part) / "model"
        if not model.is_dir():
            sys.exit(f"error: there is no {model}; --parts {part} trains it")
        return model

    def train(self, part: str, minutes: float) -> dict[str, Any]:
        from gtrans_plugin.store.vocabulary import load_dictionary

        settings: dict[str, Any] = {"teacher": str(self.model("teacher"))} if part.endswith("student") else {}
        flags: list[str] = []
        if part.startswith("plain"):
            twin = self.model(part.removeprefix("plain-"))
            settings["plan"] = {"vocab_size": len(load_dictionary(twin, self.contest.corpus.languages[0]))}
            flags = [*PLAIN, *decoding.size_flags(twin)]
        self.contest.train(self.run(part), minutes, *flags, **settings)
        translations = inputs.lines_of(self.run(part) / "test.txt")
        return {"minutes": minutes, "BLEU": round(deploy.bleu(translations, self.contest.lines("test")[1]), 2)}

    def under_ctranslate2(self, part: str, beam: int) -> Entrant:
        model = self.model(part)
        work = Workload(self.run(part), model, model, forced=False)
        self.contest.gtrans("export", model, "--format", "ctranslate2", "--output", work.engine, "--overwrite")
        deploy.write_vocabulary_map(work, self.contest.corpus.languages)
        # A translation that never ends is cut off, as ours would be.
        longest = max(len(line.split()) for side in self.contest.lines("test") for line in side)
        fixed = {"length_penalty": _search_of(model)["lenpen"], "max_decoding_length": 3 * longest}
        tuned = deploy.fastest_settings(work, *self.contest.lines("valid"), beam_size=beam, **fixed)
        return Entrant(
            *(model, work.engine / "model.bin", beam),
            translate=lambda lines: deploy.run_ctranslate2(work, lines, 64, **tuned)[1],
            seconds=partial(deploy.time_ctranslate2, work, **tuned),
        )

    def under_onnx(self, part: str, *flags: str) -> Entrant:
        model, folder = self.model(part), self.contest.folder / "".join([part, "-onnx", *flags])
        self.contest.gtrans("export", model, "--format", "onnx", *flags, "--output", folder, "--overwrite")
        return Entrant(
            *(model, folder / "model.onnx", _search_of(folder)["beam"]),
            translate=workers.translator((folder,), False, cpu=True, **SEARCH_ALONE).translate,
            seconds=partial(workers.search, (folder,), is_forced=False, cpu=True),
        )

    def entrants(self) -> dict[str, Entrant]:
        fast = self.under_onnx("student", "--fast")
        folder = fast.weights.parent
        return {
            "plain, the teacher's size, tuned CTranslate2": self.under_ctranslate2("plain-teacher", 5),
            "the same, greedy": self.under_ctranslate2("plain-teacher", 1),
            "plain, the student's size, tuned CTranslate2": self.under_ctranslate2("plain-student", fast.beam),
            "teacher, ONNX, `--fast`": self.under_onnx("teacher", "--fast"),
            "student, ONNX": self.under_onnx("student"),
            "student, ONNX, `--fast`, greedy": self.under_onnx("student", "--fast", "--beam=1"),
            "student, ONNX, `--fast`": fast,
            "the same, text to text": Entrant(
                *(fast.model, fast.weights, fast.beam),
                translate=lambda lines: decoding.translate(folder, [lines])[1],
                seconds=partial(time_text_to_text, folder),
            ),
        }

    def race(self, rounds: int) -> list[list[str]]:
        entrants, (sources, references) = self.entrants(), self.contest.lines("test")
        races = []
        with racing.own_processes(entrants) as pools:
            for size in BATCH_SIZES.values():
                lines = sources if size > 1 else sources[:SINGLY]
                works: racing.Peers = {name: partial(one.seconds, lines, size) for name, one in entrants.items()}
                races.append(racing.take_turns(pools, works, rounds, warm_up=1))
        return [
            [
                *(name, *_training_of(one.model), f"{one.weights.stat().st_size / 1e6:.1f}", str(one.beam)),
                *(f"{deploy.bleu(one.translate(sources), references):.2f}", *speeds),
            ]
            for (name, *speeds), one in zip(racing.speed_rows(*races), entrants.values(), strict=True)
        ]


def time_text_to_text(folder: Path, lines: list[str], batch_size: int) -> float:
    return decoding.translate(folder, [lines] if batch_size > 1 else [[line] for line in lines])[0]


def _search_of(model: Path) -> Any:
    return json.loads((model / "gtrans.json").read_bytes())["decoding"]


def _training_of(model: Path) -> tuple[str, str]:
    """Returns a model's layers, and its minutes if its run is beside it."""
    from gtrans_plugin.store.checkpoint import model_flags, read_checkpoint
    from gtrans_plugin.training.record import read_record

    flags = model_flags(read_checkpoint(model / "model.pt"))
    minutes = (model.parent / "run.json").exists() and read_record(model.parent).request.minutes
    layers = "{encoder_layers} + {decoder_layers} of {encoder_embed_dim}/{encoder_ffn_embed_dim}".format_map(flags)
    return layers, f"{minutes:g}" if minutes else ""


def main() -> None:
    from ..quality.scarce import CORPORA, Contest

    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--corpus", choices=CORPORA, default="multi30k")
    add("--parts", nargs="+", choices=(*TRAININGS, "race"), default=(*TRAININGS, "race"))
    add("--minutes", type=float, default=10, help="for each training (default: 10)")
    add("--teacher", type=Path, help="a model folder to take as the teacher, such as one of `run.sh scarce`")
    add("--rounds", type=int, choices=range(2, 100), default=5, metavar="N")
    add("--tiny", action="store_true", help="a few lines and updates, to see that the script works")
    args = parser.parse_args()
    logging.disable(logging.WARNING)
    store = Store.of(__file__, TABLES, rehearsal=args.tiny)
    store.command = "bash benchmarks/run.sh student --corpus CORPUS --parts PART --minutes N"
    lesson = Lesson(Contest(store, args.corpus, args.tiny), args.teacher)
    for part in args.parts:
        if part == "race":
            store.put(f"{args.corpus}: race", lesson.race(args.rounds))
        elif not (part == "teacher" and args.teacher):
            store.put(f"{args.corpus}: {part}", lesson.train(part, args.minutes))
    if rows := [[CORPORA[name].title, *row] for name in CORPORA for row in store.get(f"{name}: race") or ()]:
        store.record("student", HEADER, rows)


if __name__ == "__main__":
    main()
