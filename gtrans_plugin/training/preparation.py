"""The steps before training: the corpora become clean splits, and those become fairseq's data folder."""

from dataclasses import replace
from pathlib import Path

from ..corpus.binary import shown_characters
from ..corpus.options import PrepareOptions
from ..corpus.prepare import prepare_corpora
from ..corpus.seen import Seen
from ..corpus.split import write_splits
from ..files import staging_file
from .backtranslation import unused_split
from .config import as_yaml
from .finetuning import StartingModel, missing_characters
from .growth import characters_of, grow
from .layout import DISTILLED, MIXED, VALID_SAMPLE
from .leaks import seen_by, with_likely_training_text
from .plan import MAX_LENGTH, Plan
from .record import Grown, Leaks, Prepared
from .run import Run


def split(run: Run) -> list[str]:
    """Writes the splits, with no held-out sentence that any model of the lineage trains on, and returns the report."""
    run.progress.show("reading the corpus")
    asked = run.settings
    seen = _seen_before(run)
    report = write_splits(
        asked.corpora,
        asked.languages,
        run.layout.text,
        valid=asked.valid,
        test=asked.test,
        columns=asked.columns,
        seen=seen if seen.is_complete else with_likely_training_text(run, seen),
        is_seen_by_teacher=bool(asked.teacher),
        trust_corpus=asked.trust_corpus,
        show=run.progress.say,
    )
    run.record.leaks = Leaks([], seen.is_complete)
    return report.lines()


def write_config(run: Run, plan: Plan) -> None:
    """Writes the settings with the whole plan, unless the user's own file, or one that they changed, is there."""
    path, text = run.layout.config, as_yaml(replace(run.settings, plan=plan.values()))
    if path.exists() and path.read_bytes() not in (run.record.config.encode(), text.encode()):
        run.progress.say(f"{path} is your own, so the plan is not written to it")
        return
    with staging_file(path) as staged:
        staged.write_text(text, "utf-8")
    run.record.config = text
    run.save()


def complete_vocabulary(run: Run, start: StartingModel) -> Grown:
    """Adds what the training text needs to the starting model's vocabulary."""
    layout, say = run.layout, run.progress.say
    if run.record.prepared:  # an earlier release has prepared the data with its own vocabulary
        return Grown([], 0, [], 0, is_written=False)
    run.progress.show("completing the vocabulary")
    files = layout.files(_training_split(run))
    grown = grow(start, files, layout.start)
    if start.new_languages:
        say(f"the model has not translated {' to '.join(start.languages)} before")
    if grown.characters:
        say(f"characters added to the vocabulary: {shown_characters(grown.characters)}")
    if grown.subwords:
        say(f"subwords added to the vocabulary: {grown.subwords:,}")
    if grown.tags:
        say(f"language tags added to the vocabulary: {' '.join(grown.tags)}")
    for language, path in zip(layout.languages, files, strict=True):
        if missing := missing_characters(
            layout.start if grown.is_written else start.folder, language, characters_of(path)
        ):
            say(f"the {language} vocabulary is of a kind that cannot grow, and lacks: {shown_characters(missing)}")
    return grown


def _training_split(run: Run) -> str:
    return DISTILLED if run.settings.teacher else MIXED if run.settings.retain else "train"


def prepare(run: Run, plan: Plan) -> Prepared:
    run.progress.show("preparing the data")
    layout, start = run.layout, run.start
    for lines, path in zip(layout.lines("valid"), layout.files(VALID_SAMPLE), strict=True):
        count = min(len(lines), plan.schedule.valid_pairs)
        path.write_text("".join(f"{lines[place * len(lines) // count]}\n" for place in range(count)), "utf-8")
    names = {"train": _training_split(run), "valid": VALID_SAMPLE, "test": "test"}
    reports = prepare_corpora(
        [layout.languages],
        {split: str(layout.text / name) for split, name in names.items()},
        layout.data,
        PrepareOptions(
            vocab_size=plan.shape.vocab_size if plan.shape else None, max_length=MAX_LENGTH, placeholders=not start
        ),
        kept=dict.fromkeys(layout.languages, run.starting_weights(start)) if start else None,
        seen=_seen_before(run),
    )[layout.languages]
    train, valid, test = (reports[split] for split in names)
    if train.long_pairs:
        run.progress.say(f"left out {train.long_pairs:,} training pairs of over {MAX_LENGTH} subwords")
    return Prepared(
        pairs=train.pairs,
        train_tokens=train.target_tokens,
        valid_tokens=valid.target_tokens,
        test_tokens=test.target_tokens,
        unused_split=unused_split(layout.data),
    )


def _seen_before(run: Run) -> Seen:
    """A student may learn from its teacher's translations whatever that was trained on."""
    earlier = run.start.folder if run.start else run.settings.teacher
    return seen_by(Path(earlier)) if earlier else Seen()
