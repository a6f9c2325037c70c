"""The last steps: the model folder is written and tested. A starting model is scored in the same way."""

import math
from pathlib import Path

from ..analysis.scores import evaluate
from ..export.folder import export_folder
from ..files import staging_file
from ..files.scratch import scratch_folder
from ..text.lines import read_lines
from .layout import VALID_SAMPLE
from .record import Choice, Scores, Tested
from .run import Run

SAMPLES = 3


def export(run: Run, best: Choice, folder: Path | None = None) -> None:
    """Writes the model folder. An earlier model there is replaced in one step, once the new one is complete."""
    layout, (decoding, text) = run.layout, run.defaults(best)
    checkpoint = layout.checkpoints / best.checkpoint
    folder = folder or layout.model
    export_folder(layout.data, checkpoint, folder, ema=best.ema, decoding=decoding, text=text, overwrite=True)


def translate_as_delivered(run: Run, choice: Choice, sources: list[str]) -> list[str]:
    """Translates with a model folder, since a setting that is given does not always act as a stored default does."""
    with scratch_folder(run.layout.root) as scratch:
        export(run, choice, scratch / "candidate")
        return run.translator(scratch / "candidate").translate(sources)


def test(run: Run) -> Tested:
    translations, scores = test_folder(run, run.layout.model)
    rows = [list(row) for row in zip(*run.layout.lines("test"), translations, strict=True)]
    return Tested(scores, rows[len(rows) // (2 * SAMPLES) :: math.ceil(len(rows) / SAMPLES)])


def test_folder(run: Run, model: Path) -> tuple[list[str], Scores | None]:
    """Translates the test set with a folder's own defaults, as its user will, and scores that."""
    run.progress.show(f"testing {model}")
    layout = run.layout
    path = layout.test_translations if model == layout.model else layout.start_translations("test")
    translations = _translate(run, model, "test", path)
    return translations, _score_test(run, translations)


def validate_folder(run: Run, model: Path) -> Scores:
    run.progress.show(f"validating {model}")
    translations = _translate(run, model, VALID_SAMPLE, run.layout.start_translations(VALID_SAMPLE))
    return score(run, translations, run.layout.lines(VALID_SAMPLE)[1])


def start_translations(run: Run, split: str) -> list[str]:
    """Returns those of the model that is fine-tuned. A run that an earlier release began has not kept them."""
    assert run.start is not None
    path = run.layout.start_translations(split)
    return list(read_lines(path)) if path.is_file() else _translate(run, run.start.folder, split, path)


def _translate(run: Run, model: Path, split: str, path: Path) -> list[str]:
    translations = run.translator(model).translate(run.layout.lines(split)[0])
    with staging_file(path) as staged:
        staged.write_text("".join(f"{line}\n" for line in translations), "utf-8")
    return translations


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
