"""The steps that run `fairseq-train`: for the model itself, and for the reverse model of `--monolingual`."""

import importlib.util
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..device import LAST_CHECKPOINT
from ..errors import InputError
from ..store.folder import MODEL_NAME
from . import memory, recipe, verdict
from .backtranslation import real_repeats, reverse_model
from .flags import as_flags, has_flag, update_frequency
from .launch import CrashError, Training
from .plan import Plan
from .planning import OPEN_ENDED_TOKENS, REVERSE_SHARE, dropout_for, reserve
from .progress import Follower, in_minutes
from .record import Prepared, Trained
from .run import Run
from .tuning import optimizer_for

LEAST_TRAINING_SHARE = 0.2  # of --minutes


def optimizer_of(run: Run, plan: Plan) -> str:
    return optimizer_for(run.start, plan.tuning) if run.start else "muon"


def seconds_left(run: Run, plan: Plan, valid_tokens: int, test_tokens: int) -> float:
    """Returns the time that is left, less that for starting, the last validation, the choice and the test."""
    assert plan.speed is not None and run.clock.limit is not None
    held_out = valid_tokens, run.test_tokens(test_tokens)
    kept = reserve(plan.speed, run.device.ranks, run.clock.import_seconds, run.clock.limit, *held_out)
    return run.clock.left() - kept


def seconds_for_training(run: Run, plan: Plan, prepared: Prepared) -> float | None:
    if (limit := run.clock.limit) is None:
        return None
    left = seconds_left(run, plan, prepared.valid_tokens, prepared.test_tokens)
    seconds = max(left, LEAST_TRAINING_SHARE * limit)
    if seconds > left and (minutes := round((limit + seconds - left) / 60, 1)) > round(limit / 60, 1):
        run.progress.say(f"preparing, starting and testing take most of the time: expect {in_minutes(minutes)} in all")
    return seconds


def train_forward(run: Run, plan: Plan, prepared: Prepared, seconds: float | None, made_up_pairs: int) -> Trained:
    source, target = run.settings.languages
    others = {"source_lang": source, "target_lang": target} | recipe.average_and_bleu(plan.schedule)
    if run.start and plan.tuning:
        others |= recipe.tuned_part(run.start, plan.tuning, run.record.grown.rows if run.record.grown else 0)
    if run.start:
        others["finetune_from_model"] = (run.starting_weights(run.start) / MODEL_NAME).absolute()
    if run.settings.teacher and not has_flag(run.settings.flags, "--best-checkpoint-metric"):
        # As a student learns its teacher's wording, its loss on the references may rise while its BLEU does too.
        others |= {"best_checkpoint_metric": "bleu", "maximize_best_checkpoint_metric": True}
    if made_up_pairs:
        others["upsample_primary"] = real_repeats(prepared.pairs, made_up_pairs)
        others["finetune_from_model"] = reverse_model(run)  # its one table of embeddings knows both languages
        others["counted_embeddings"] = False
    can_log = any(map(importlib.util.find_spec, ["tensorboard", "tensorboardX"]))
    logging = as_flags({"tensorboard_logdir": run.layout.tensorboard.absolute() if can_log else None})
    job = Job(run, run.layout.checkpoints, plan, others, logging)
    return job.carry_out(seconds, "training", run.layout.curves)


def train_reverse(run: Run, plan: Plan, prepared: Prepared) -> Trained:
    target, source = run.settings.languages
    seconds, schedule = run.clock.limit and REVERSE_SHARE * run.clock.limit, plan.schedule
    tokens: float = OPEN_ENDED_TOKENS
    if seconds and plan.speed:
        tokens = seconds / plan.speed.update_seconds * schedule.max_tokens * run.device.ranks
        tokens *= update_frequency(run.settings.flags)
    # It sees the real pairs alone, and so more often.
    schedule = replace(schedule, dropout=max(schedule.dropout, dropout_for(tokens / prepared.train_tokens)))
    languages = {"source_lang": source, "target_lang": target}
    job = Job(run, run.layout.reverse, replace(plan, schedule=schedule), languages, [])
    return job.carry_out(seconds, "reverse model's", None)


@dataclass(frozen=True)
class Job:
    """One model's training, over as many starts of `fairseq-train` as it takes. `others` add to the plan."""

    run: Run
    save_dir: Path
    plan: Plan
    others: Mapping[str, Any]
    logging: Sequence[str]

    def carry_out(self, seconds: float | None, label: str, curves: Path | None) -> Trained:
        run, schedule, clock = self.run, self.plan.schedule, self.run.clock
        training = self.training(seconds)
        clock.count_as_spent(trained := training.seconds_trained())
        began = clock.spent() - trained
        while True:
            try:
                _follow(run, training, Follower(run.progress, training, label, curves, schedule, reverse_model(run)))
                return Trained(round(training.seconds_trained(), 1))
            except memory.OutOfMemoryError:
                self._halve_batches(training)
            # The work since the last checkpoint is lost, and the command must still end on time.
            trained = training.seconds_trained()
            shorter = seconds and trained + max(seconds - (clock.spent() - began), LEAST_TRAINING_SHARE * seconds / 4)
            training = self.training(shorter, is_shortened=True)

    def training(self, seconds: float | None, is_shortened: bool = False) -> Training:
        """One that has a checkpoint gets few of the plan's flags, because it takes its settings from there."""
        run, plan, given, schedule = self.run, self.plan, self.run.settings.flags, self.plan.schedule
        if not (self.save_dir / LAST_CHECKPOINT).is_file():
            # A fine-tuning takes the model's flags from the model that it starts from.
            model = recipe.new_model(plan.shape) if plan.shape else {}
            others = {"share_all_embeddings": plan.shape is not None, **self.others}
            planned = recipe.planned_flags(model, optimizer_of(run, plan), schedule, seconds, others, given)
        else:
            planned = as_flags(recipe.time_limit(seconds)) if seconds and is_shortened else []
        planned += as_flags({"compile": schedule.compile and not has_flag(given, "--compile"), "log_format": "json"})
        flags = [*planned, *self.logging, *given, *memory.split_batch_flags(schedule, given, run.record.batch_splits)]
        parts = 1 if schedule.compile else schedule.batch_parts  # torch's compiler keeps state that threads would share
        return Training(run.layout.data, self.save_dir, flags, replace(run.device, batch_parts=parts))

    def _halve_batches(self, training: Training) -> None:
        run, batches = self.run, (self.plan.schedule, self.run.settings.flags)
        tokens = memory.batch_tokens(*batches, run.record.batch_splits)
        if not memory.can_halve(*batches, run.record.batch_splits):
            raise InputError(
                f"memory ran out even with batches of {tokens:,} tokens; free some and repeat the command, or plan a "
                f"smaller model (see {training.log})"
            )
        run.record.batch_splits *= 2
        run.record.write(run.layout.root)  # without the time so far, which the checkpoint holds
        run.progress.say(f"memory ran out, so each update now takes its tokens in batches of {tokens // 2:,}")


def _follow(run: Run, training: Training, follower: Follower) -> None:
    """Runs `fairseq-train` once, and raises the cause if that ends badly."""
    if updates := training.updates_trained():
        run.progress.say(f"going on from the checkpoint of update {updates:,}")
    run.progress.say(f"\n{training.shell_line()}\n")
    memory.release_unused()
    killed = memory.processes_killed_for_memory()

    def watch(line: str) -> None:
        if memory.SKIPPED_BATCH.search(line):
            raise memory.OutOfMemoryError
        if valid := follower.read(line):
            verdict.stop_if_diverged(run, training, valid)

    try:
        training.run(watch)
    except CrashError as crash:
        if re.search(memory.OUT_OF_MEMORY, str(crash)) or memory.processes_killed_for_memory() > killed:
            raise memory.OutOfMemoryError from None
        verdict.explain_crash(run, training, crash)
        raise
    finally:
        follower.finish()
    if not training.last_checkpoint.is_file():
        raise InputError(f"fairseq-train saved no checkpoint (see {training.log})")
