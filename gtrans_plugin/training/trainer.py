"""The steps that run `fairseq-train`: for the model itself, and for the reverse model of `--monolingual`."""

import importlib.util
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..device import LAST_CHECKPOINT
from ..errors import InputError
from ..store.folder import MODEL_NAME
from . import recipe, verdict
from .backtranslation import real_repeats, reverse_model
from .flags import as_flags
from .launch import CrashError, Training
from .plan import Plan, Schedule
from .planning import CANDIDATES, CHOICE_SHARE, REVERSE_SHARE, choose_schedule
from .progress import Follower
from .record import Prepared, Trained
from .run import Run

LEAST_TRAINING_SHARE = 0.2  # of --minutes


def optimizer_of(run: Run) -> str:
    return run.start.optimizer if run.start else "muon"


def seconds_for_training(run: Run, plan: Plan, prepared: Prepared) -> float | None:
    """Returns the time that is left, less that for the last validation, the choice and the test."""
    if (limit := run.clock.limit) is None:
        return None
    valid, test = (run.decoding_seconds(plan, tokens) for tokens in (prepared.valid_tokens, prepared.test_tokens))
    choice = max(min(CHOICE_SHARE * limit, CANDIDATES * valid), valid)
    left = run.clock.left() - run.clock.launch_seconds - valid - choice - test
    seconds = max(left, LEAST_TRAINING_SHARE * limit)
    if seconds > left:
        minutes = (limit + seconds - left) / 60
        run.progress.say(f"preparing, starting and testing take most of the time: expect {minutes:.1f} minutes in all")
    return seconds


def train_forward(run: Run, plan: Plan, prepared: Prepared, seconds: float | None, made_up_pairs: int) -> Trained:
    source, target = run.settings.languages
    others = {"source_lang": source, "target_lang": target} | recipe.average_and_bleu(plan.schedule)
    if run.start:
        others["finetune_from_model"] = (run.starting_weights(run.start) / MODEL_NAME).absolute()
    if made_up_pairs:
        others["upsample_primary"] = real_repeats(prepared.pairs, made_up_pairs)
        others["finetune_from_model"] = reverse_model(run)  # its one table of embeddings knows both languages
    can_log = any(map(importlib.util.find_spec, ["tensorboard", "tensorboardX"]))
    logging = as_flags({"tensorboard_logdir": run.layout.tensorboard.absolute() if can_log else None})
    training = _training(run, run.layout.checkpoints, plan, seconds, others, logging)
    return _carry_out(run, training, plan.schedule, "training", run.layout.curves)


def train_reverse(run: Run, plan: Plan, prepared: Prepared) -> Trained:
    target, source = run.settings.languages
    seconds = run.clock.limit and REVERSE_SHARE * run.clock.limit
    # It sees the real pairs alone, and so more often.
    own = choose_schedule(prepared.train_tokens, run.weights(plan), plan.schedule.lr, run.device, seconds)
    schedule = replace(plan.schedule, dropout=max(plan.schedule.dropout, own.dropout))
    languages = {"source_lang": source, "target_lang": target}
    training = _training(run, run.layout.reverse, replace(plan, schedule=schedule), seconds, languages, [])
    return _carry_out(run, training, schedule, "reverse model's", None)


def _training(
    run: Run, save_dir: Path, plan: Plan, seconds: float | None, others: Mapping[str, Any], logging: list[str]
) -> Training:
    """A training that has a checkpoint gets none of the plan's flags, because it takes its settings from there."""
    given, planned = run.settings.flags, []
    if not (save_dir / LAST_CHECKPOINT).is_file():
        # A fine-tuning takes the model's flags from the model that it starts from.
        model = recipe.new_model(plan.shape) if plan.shape else {}
        others = {"share_all_embeddings": plan.shape is not None, **others}
        planned = recipe.planned_flags(model, optimizer_of(run), plan.schedule, seconds, others, given)
    return Training(run.layout.data, save_dir, [*planned, "--log-format", "json", *logging, *given], run.device)


def _carry_out(run: Run, training: Training, schedule: Schedule, label: str, curves: Path | None) -> Trained:
    run.clock.count_as_spent(training.seconds_trained())
    run.progress.say(f"\n{training.shell_line()}\n")
    follower = Follower(run.progress, training, label, curves, schedule.validate_every, own_start=reverse_model(run))

    def watch(line: str) -> None:
        if valid := follower.read(line):
            verdict.stop_if_diverged(run, training, valid)

    try:
        training.run(watch)
    except CrashError as crash:
        verdict.explain_crash(run, training, crash)
        raise
    finally:
        follower.finish()
    if not training.last_checkpoint.is_file():
        raise InputError(f"fairseq-train saved no checkpoint (see {training.log})")
    return Trained(round(training.seconds_trained(), 1))
