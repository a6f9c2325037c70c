"""The last steps: the model folder is written and tested. A starting model is scored in the same way."""

import math
from pathlib import Path

from ..analysis.scores import evaluate
from ..export.folder import export_folder
from ..files import staging_file
from ..text.lines import read_lines
from .layout import VALID_SAMPLE
from .record import Choice, Scores, Tested
from .run import Run

SAMPLES = 3


def export(run: Run, best: Choice) -> None:
    """Writes the model folder. An earlier model there is replaced in one step, once the new one is complete."""
    layout, (decoding, text) = run.layout, run.defaults(best)
    checkpoint = layout.checkpoints / best.checkpoint
    export_folder(layout.data, checkpoint, layout.model, ema=best.ema, decoding=decoding, text=text, overwrite=True)


def test(run: Run) -> Tested:
    translations, scores = test_folder(run, run.layout.model)
    with staging_file(run.layout.test_translations) as staged:
        staged.write_text("".join(f"{line}\n" for line in translations), "utf-8")
    rows = [list(row) for row in zip(*run.layout.lines("test"), translations, strict=True)]
    return Tested(scores, rows[len(rows) // (2 * SAMPLES) :: math.ceil(len(rows) / SAMPLES)])


def test_folder(run: Run, model: Path) -> tuple[list[str], Scores | None]:
    """Translates the test set with a folder's own defaults, as its user will, and scores that."""
    run.progress.show(f"testing {model}")
    translations = run.translator(model).translate(run.layout.lines("test")[0])
    return translations, _score_test(run, translations)


def validate_folder(run: Run, model: Path) -> Scores:
    run.progress.show(f"validating {model}")
    sources, references = run.layout.lines(VALID_SAMPLE)
    return score(run, run.translator(model).translate(sources), references)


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
