"""The last steps: the model folder is written and tested. A starting model is scored in the same way."""

import math
import time
from dataclasses import replace
from pathlib import Path

from ..analysis.scores import evaluate
from ..export.folder import export_folder
from ..files import staging_file
from ..files.scratch import scratch_folder
from ..store.folder import MODEL_NAME
from ..text.lines import read_lines
from .drift import write_mixture
from .finetuning import StartingModel
from .layout import VALID_SAMPLE
from .memory import release_unused
from .plan import Plan
from .record import Choice, Prepared, Scores, Tested
from .run import Run

SAMPLES = 3


def export(run: Run, best: Choice, folder: Path | None = None) -> None:
    """Writes the model folder. An earlier model there is replaced in one step, once the new one is complete."""
    layout, (decoding, text) = run.layout, run.defaults(best)
    checkpoint = layout.checkpoints / best.checkpoint
    folder = folder or layout.model
    release_unused()
    with scratch_folder(layout.root) as scratch:
        if run.start and best.start_share:
            write_mixture(checkpoint, best.ema, run.start.state["model"], best.start_share, scratch / MODEL_NAME)
            checkpoint, best = scratch / MODEL_NAME, replace(best, ema=False)
        with run.loading():
            export_folder(layout.data, checkpoint, folder, ema=best.ema, decoding=decoding, text=text, overwrite=True)
    release_unused()


def translate_as_delivered(run: Run, choice: Choice, sources: list[str]) -> list[str]:
    """Translates with a model folder, since a setting that is given does not always act as a stored default does."""
    with scratch_folder(run.layout.root) as scratch:
        export(run, choice, scratch / "candidate")
        return run.translator(scratch / "candidate").translate(sources)


def test_candidate(run: Run, choice: Choice) -> list[str]:
    """Translates the test set before the delivery, and keeps that for `test`."""
    translations = translate_as_delivered(run, choice, run.layout.lines("test")[0])
    _write_lines(translations, run.layout.test_translations)
    return translations


def test(run: Run) -> Tested:
    if run.start and run.layout.test_translations.is_file():
        translations = list(read_lines(run.layout.test_translations))
        scores = _score_test(run, translations)
    else:
        translations, scores = test_folder(run, run.layout.model)
    rows = [list(row) for row in zip(*run.layout.lines("test"), translations, strict=True)]
    return Tested(scores, rows[len(rows) // (2 * SAMPLES) :: math.ceil(len(rows) / SAMPLES)])


def test_folder(run: Run, model: Path) -> tuple[list[str], Scores | None]:
    """Translates the test set with a folder's own defaults, as its user will, and scores that."""
    run.progress.show(f"testing {model}")
    layout = run.layout
    path = layout.test_translations if model == layout.model else layout.start_translations("test")
    translations = _translate(run, model, layout.lines("test")[0], path)
    return translations, _score_test(run, translations)


def validate_start(run: Run, start: StartingModel, plan: Plan, prepared: Prepared) -> Scores:
    """A large model's translations take so much of the time that their real pace replaces the plan's estimate."""
    run.progress.show(f"validating {start.folder}")
    translator, began = run.translator(start.folder), time.monotonic()
    translations = translator.translate(run.layout.lines(VALID_SAMPLE)[0])
    if start.is_large and plan.speed:
        plan.speed.overheads.decoding = (time.monotonic() - began) / prepared.valid_tokens
    _write_lines(translations, run.layout.start_translations(VALID_SAMPLE))
    return score(run, translations, run.layout.lines(VALID_SAMPLE)[1])


def baseline_translations(run: Run) -> list[list[list[str]]]:
    """Returns each baseline's translations of the validation pairs and of the test pairs. They are made once."""

    def translations(model: Path, split: str) -> list[str]:
        path = run.layout.start_translations(split, is_grown=model == run.layout.start)
        if path.is_file():
            return list(read_lines(path))
        run.progress.show(f"testing {model}")
        sources = run.layout.lines(split)[0]
        return _translate(run, model, sources[: run.baseline_pairs(len(sources))], path)

    return [[translations(model, split) for split in (VALID_SAMPLE, "test")] for model in run.baselines]


def _translate(run: Run, model: Path, sources: list[str], path: Path) -> list[str]:
    translations = run.translator(model).translate(sources)
    _write_lines(translations, path)
    return translations


def _write_lines(lines: list[str], path: Path) -> None:
    with staging_file(path) as staged:
        staged.write_text("".join(f"{line}\n" for line in lines), "utf-8")


def score_again(run: Run) -> None:
    """Corrects a finished run's score, in memory, if it counted test pairs that were trained on."""
    tested, leaks, path = run.record.tested, run.record.leaks, run.layout.test_translations
    if tested and leaks and leaks.test_lines:
        tested.scores = _score_test(run, list(read_lines(path))) if path.is_file() else None


def score(run: Run, translations: list[str], references: list[str]) -> Scores:
    results = evaluate({"model": translations}, references, language=run.settings.target_lang)
    (system,) = results["systems"]
    return Scores(system["BLEU"], system["chrF"], results["signatures"])


def _score_test(run: Run, translations: list[str]) -> Scores | None:
    leaked = set(run.record.leaks.test_lines if run.record.leaks else ())
    references = run.layout.lines("test")[1]
    clean = [line for line in range(len(references)) if line not in leaked]
    if not clean or len(translations) != len(references):
        return None
    return score(run, [translations[line] for line in clean], [references[line] for line in clean])
