"""`gtrans train`, step by step. Each step is done once, so the same command goes on where it was stopped."""

import time
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ..corpus.formats import corpus_files
from ..device import Device
from ..errors import InputError
from ..files import inside_run
from ..files.owners import DROPPED_FILE
from ..store.folder import is_model_folder
from ..text.lines import read_lines
from . import (
    backtranslation,
    choice,
    delivery,
    distillation,
    leaks,
    memory,
    preparation,
    report,
    retaining,
    trainer,
    verdict,
)
from .config import as_yaml
from .finetuning import StartingModel
from .given import flag_values
from .layout import Layout
from .monolingual import TRANSLATED, AddedText, describe
from .plan import Plan
from .planning import within_seconds
from .progress import Clock, Progress
from .published import import_if_published
from .record import Record
from .run import Run
from .settings import Settings
from .speed import measure_plan
from .survey import Survey
from .teacher import teacher_of
from .threads import with_usable_threads
from .workspace import open_workspace, record_to_go_on


def train(
    settings: Settings, output: Path, config: Path | None = None, overwrite: bool = False, started: float | None = None
) -> Record:
    """Trains `output/model`, or goes on with that, and returns each step's result.

    `config` is the file that the settings came from, and `started` the `time.monotonic()` that `minutes` count from.
    """
    clock = Clock(settings.minutes, time.monotonic() if started is None else started)
    device, start = _check(settings)
    with (
        open_workspace(output, settings, config, overwrite) as record,
        with_usable_threads(device) as device,
        closing(Progress(clock)) as progress,
    ):
        clock.count_as_spent(record.seconds)
        run = Run(settings, Layout(output, settings.languages), record, device, start, clock, progress)
        if record.tested:
            _reopen(run)
        elif not record.failure:
            try:
                _complete(run)
            except verdict.FailureError as failure:
                record.failure = str(failure)
                run.save()
        if record.failure:
            raise InputError(report.failure(run, record.failure))
        report.show_results(run)
        return record


def dry_run(
    settings: Settings, output: Path, config: Path | None = None, overwrite: bool = False, started: float | None = None
) -> Plan:
    """Shows the plan that `train` would follow, and writes nothing to `output`."""
    clock = Clock(settings.minutes, time.monotonic() if started is None else started)
    device, start = _check(settings)
    record = record_to_go_on(output, settings, config, overwrite)
    with (
        TemporaryDirectory() as folder,
        inside_run(Path(folder)),
        with_usable_threads(device) as device,
        closing(Progress(clock)) as progress,
    ):
        run = Run(settings, Layout(Path(folder), settings.languages), record, device, start, clock, progress)
        if record.plan:
            progress.say(f"{output} holds this run, which keeps its plan")
            report.show_plan(run, record.plan)
        else:
            run.record.split = None
            _plan(run, is_dry=True)
        assert record.plan is not None
        progress.say(f"\n{as_yaml(Settings(plan=record.plan.values()), header='')}\nnothing was trained")
        return record.plan


def _check(settings: Settings) -> tuple[Device, StartingModel | None]:
    """Refuses what it can before anything is written, and returns the device and the model that is fine-tuned."""
    settings.check()
    flag_values(settings.flags)  # it refuses negative numbers
    device = Device.find(settings.flags)
    if settings.from_model:
        for corpus in filter(None, [*settings.corpora, settings.valid, settings.test, settings.retain]):
            corpus_files(corpus, settings.languages)  # a mistyped name is found before a download
        import_if_published(settings.from_model, partial(print, flush=True))
    start = StartingModel.of(settings)
    if start and start.new_languages and settings.retain:
        raise InputError(f"--retain has no use, since {start.folder} has not translated {' to '.join(start.languages)}")
    teacher_of(settings)
    for flag, path in (("--monolingual", settings.monolingual), ("--source-text", settings.source_text)):
        if path and not any(read_lines(Path(path))):
            raise InputError(f"{flag} {path} is empty")
    return device, start


def _plan(run: Run, is_dry: bool = False) -> Plan:
    """Splits the corpora, and makes and shows the plan."""

    def measure(settings: Settings) -> Plan:
        run.progress.show("timing the model")
        text, clock, teaching = Survey.of(run.layout.files("train")), run.clock, 0.0
        if run.record.teacher:
            text, teaching = distillation.foresee(run, text, run.record.teacher.pace)
        # Preparing the data and starting the trainer take about as long again as starting and splitting have.
        left = clock.left() - clock.spent() - teaching
        seconds = clock.limit and max(left, trainer.LEAST_TRAINING_SHARE * clock.limit)
        plan = measure_plan(settings, text, run.device, seconds)
        memory.release_unused()
        return _fitted(run, plan, text, teaching)

    split = "\n".join(run.once("split", lambda: preparation.split(run)))
    run.progress.say(split.replace(f"listed in {DROPPED_FILE}", "gtrans check lists them") if is_dry else split)
    run.once("leaks", lambda: leaks.find_in_stored_run(run))
    verdict.require_enough_to_judge(run)
    if run.record.plan is None:
        AddedText(run).require_sound()
    if teacher := teacher_of(run.settings):
        tested = run.once("teacher", lambda: distillation.measure(run, teacher.folder, **teacher.direction))
        report.show_teacher(run, tested)
    plan = run.once("plan", lambda: measure(run.settings))
    if plan.speed is None and run.clock.limit and run.record.trained is None:  # an earlier release's plan
        plan.speed = measure(replace(run.settings, plan=plan.values())).speed
    report.show_plan(run, plan)
    return plan


def _fitted(run: Run, plan: Plan, text: Survey, teaching_seconds: float) -> Plan:
    """Fits a plan to the validation pairs that there are, and to the time that testing and a teacher leave."""
    valid, test = (len(run.layout.lines(split)[0]) for split in ("valid", "test"))
    valid = min(valid, plan.schedule.valid_pairs)
    if "valid_pairs" not in run.settings.plan:
        plan.schedule.valid_pairs = valid
    if not run.clock.limit:
        return plan
    valid_tokens, test_tokens = (pairs * text.tokens // text.pairs for pairs in (valid, test))
    left = trainer.seconds_left(run, plan, valid_tokens, test_tokens)
    if plan.speed:  # the starting model is scored first
        tokens = (run.baseline_pairs(pairs) * text.tokens // text.pairs for pairs in (valid, test))
        left -= len(run.baselines) * sum(map(plan.speed.overheads.translating, tokens))
    left -= teaching_seconds
    return within_seconds(plan, max(left, trainer.LEAST_TRAINING_SHARE * run.clock.limit), run.settings.plan)


def _complete(run: Run) -> None:
    once, say, plan = run.once, run.progress.say, _plan(run)
    preparation.write_config(run, plan)
    if start := run.start:
        if run.settings.retain:
            retained = once("retained", lambda: retaining.mix_in(run, start, plan))
            say(f"old domain: {retained.pairs:,} pairs are {retained.share:.0%} of the training")
        once("grown", lambda: preparation.complete_vocabulary(run, start))
    if teacher := teacher_of(run.settings):
        report.show_distilled(run, once("distilled", lambda: distillation.distil(run, teacher)))
    prepared = once("prepared", lambda: preparation.prepare(run, plan))

    if start and run.is_compared:
        once("valid_before", lambda: delivery.validate_start(run, start, plan, prepared))
        once("test_before", lambda: delivery.test_folder(run, start.folder)[1])
        if run.settings.retain:
            once("old_domain_before", lambda: retaining.test_old_domain(run, start.folder))
        report.show_start(run)
    delivery.baseline_translations(run)  # now, so that the training gets the time that they leave
    made_up_pairs = 0
    if run.settings.monolingual:
        once("reverse", lambda: trainer.train_reverse(run, plan, prepared))
        counts = once("back_translated", lambda: backtranslation.back_translate(run, prepared))
        say(f"monolingual lines: {describe(counts)}")
        made_up_pairs = counts[TRANSLATED]

    seconds = once("training_seconds", lambda: trainer.seconds_for_training(run, plan, prepared))
    once("trained", lambda: trainer.train_forward(run, plan, prepared, seconds, made_up_pairs))
    chosen = once("chosen", lambda: choice.choose_and_judge(run, plan, prepared))
    delivery.export(run, chosen.best)
    if teacher:
        once("student", lambda: distillation.measure(run, run.layout.model))
    if run.settings.retain:
        once("old_domain", lambda: retaining.test_old_domain(run, run.layout.model))
    once("tested", lambda: delivery.test(run))


def _reopen(run: Run) -> None:
    """Trains nothing. A model that was deleted is exported again, if its checkpoint is still there."""
    record = run.record
    assert record.chosen is not None
    if not is_model_folder(run.layout.model):
        if not (run.layout.checkpoints / record.chosen.best.checkpoint).is_file():
            raise InputError(
                f"{run.layout.root} is finished, but its model and its checkpoint are gone; --overwrite trains it again"
            )
        delivery.export(run, record.chosen.best)
    if record.leaks is None:
        record.leaks = leaks.find_in_stored_run(run)
        delivery.score_again(run)
    run.progress.say(f"{run.layout.root} is finished")
