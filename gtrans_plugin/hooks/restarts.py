"""What fairseq forgets over a restart, and when a resumed run has nothing left to do."""

import hashlib
import logging
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import torch
from fairseq.optim.dynamic_loss_scaler import DynamicLossScaler
from fairseq.optim.lr_scheduler.polynomial_decay_schedule import PolynomialDecayLRSchedule
from fairseq.optim.lr_scheduler.reduce_lr_on_plateau import ReduceLROnPlateauLRSchedule
from fairseq.trainer import Trainer

from ..compat import master_weights
from ..compat.patching import loaded_command
from ..options import flag_name
from .defaults import progress_of, stored_section
from .starting import Start

logger = logging.getLogger(__name__)

# Our keys in a checkpoint's extra state.
PATIENCE, VALIDATION, PLATEAU, LOSS_SCALER = "patience", "validated_on", "epochs_on_plateau", "loss_scaler"
SCALER_COUNTS = ("_iter", "_last_overflow_iter", "_last_rescale_iter", "_overflows_since_rescale")

_validation_digests: WeakKeyDictionary[Trainer, str] = WeakKeyDictionary()


def add_state(stock: Any, trainer: Trainer) -> dict[str, Any]:
    """A run in half precision saves its unrounded weights, at no cost: fairseq stores every weight in fp32."""
    state = stock(trainer)
    state["model"].update(master_weights.by_name(trainer.get_model(), trainer.optimizer))
    extra, scaler = state["extra_state"], getattr(trainer.optimizer, "scaler", None)
    extra[PATIENCE] = {name: _patience_counter().get(name) for name in ("best", "num_runs")}
    extra[VALIDATION] = _validation_digest(trainer)
    if isinstance(trainer.lr_scheduler, ReduceLROnPlateauLRSchedule):
        extra[PLATEAU] = trainer.lr_scheduler.lr_scheduler.num_bad_epochs
    if isinstance(scaler, DynamicLossScaler):
        extra[LOSS_SCALER] = {name: getattr(scaler, name) for name in SCALER_COUNTS}
    elif isinstance(scaler, torch.amp.GradScaler):
        extra[LOSS_SCALER] = {name: scaler.state_dict()[name] for name in ("scale", "_growth_tracker")}
    return state


def restore(start: Start, extra_state: dict[str, Any]) -> None:
    """It follows fairseq's own loading, and may change the `extra_state` that fairseq is about to read."""
    trainer, average = start.trainer, start.trainer.cfg.ema
    is_comparable = start.keeps_optimizer and _has_same_validation(start)
    if not start.keeps_optimizer:
        trainer._previous_training_time = 0  # fairseq would count another run's hours against `--stop-time-hours`
    elif "last_optimizer_state" in start.state:
        _restore_half_precision(start, extra_state.get(LOSS_SCALER, {}))
        if start.keeps_schedule:
            _restore_schedule(start, extra_state, is_comparable)
    if average.store_ema:  # fairseq would count `--ema-update-freq` from the restart
        trainer.ema.update_freq_counter = trainer.get_num_updates() % max(average.ema_update_freq, 1)
    _restore_best_score(start, extra_state, is_comparable and start.keeps_meters)
    if limit := _limit_reached(start):
        logger.warning("%s is of a run that has reached %s, so there is nothing to train", start.path, limit)
        trainer.cfg.optimization.max_epoch = -1  # fairseq looks at its other limits only after an update


def _restore_half_precision(start: Start, counts: dict[str, Any]) -> None:
    """The unrounded weights, and the loss scale with the count of updates until it grows."""
    optimizer, weights = start.trainer.optimizer, start.state["model"]
    for name, value in master_weights.by_name(start.trainer.get_model(), optimizer).items():
        if name in weights and weights[name].shape == value.shape:
            value.copy_(weights[name])
    scaler = getattr(optimizer, "scaler", None)
    if isinstance(scaler, DynamicLossScaler):
        vars(scaler).update(counts)
    elif isinstance(scaler, torch.amp.GradScaler):
        scaler.load_state_dict(scaler.state_dict() | counts)


def _restore_schedule(start: Start, extra_state: dict[str, Any], is_comparable: bool) -> None:
    """fairseq saves an epoch's checkpoint before it shows the schedule that epoch's score."""
    trainer, schedule, place = start.trainer, start.trainer.lr_scheduler, extra_state["train_iterator"]
    if isinstance(schedule, ReduceLROnPlateauLRSchedule):
        plateau = schedule.lr_scheduler
        plateau.num_bad_epochs = extra_state.get(PLATEAU, 0)
        if not is_comparable:
            plateau._reset()
        # This schedule keeps the rate only in the optimiser's state, where a new `--lr` would not reach it.
        asked, (before, *_) = trainer.cfg.optimization.lr[0], stored_section(start.state, "optimization")["lr"]
        if schedule.warmup_end and before and asked != before:
            trainer.optimizer.set_lr(trainer.get_lr() * asked / before)
    if is_comparable and place.get("version", 1) >= 2 and place["iterations_in_epoch"] == 0:
        trainer.lr_step(place["epoch"] - 1, extra_state.get("val_loss"))


def _restore_best_score(start: Start, extra_state: dict[str, Any], counts_on: bool) -> None:
    reset_patience()
    if counts_on:
        saved = extra_state.get(PATIENCE, {})
        _patience_counter().update(saved if saved.get("best") is not None else {"best": extra_state.get("best")})
    if not (counts_on and _has_own_best(start)):
        extra_state.pop("best", None)


def reset_patience() -> None:
    """Makes the next validation the one that `--patience` counts from."""
    counter = _patience_counter()
    counter.pop("best", None)
    counter["num_runs"] = 0


def _patience_counter() -> dict[str, Any]:
    """fairseq counts in the attributes of a function. Another program's loop has no such count."""
    command = loaded_command("fairseq_cli.train")
    return vars(command.should_stop_early) if hasattr(command, "should_stop_early") else {}


def _validation_digest(trainer: Trainer) -> str:
    """Tells one validation set and metric from another, wherever the data folder has moved."""
    if trainer not in _validation_digests:
        settings = trainer.cfg.checkpoint
        dataset = trainer.task.datasets.get(trainer.cfg.dataset.valid_subset.split(",")[0], ())
        try:
            lengths = sorted(int(dataset.num_tokens(index)) for index in range(len(dataset)))
        except (NotImplementedError, AttributeError, TypeError):  # another plugin's kind of dataset
            lengths = []
        described = (settings.best_checkpoint_metric, settings.maximize_best_checkpoint_metric, lengths)
        _validation_digests[trainer] = hashlib.sha256(repr(described).encode()).hexdigest()
    return _validation_digests[trainer]


def _has_same_validation(start: Start) -> bool:
    if VALIDATION in start.state["extra_state"]:
        return start.state["extra_state"][VALIDATION] == _validation_digest(start.trainer)
    metric = stored_section(start.state, "checkpoint").get("best_checkpoint_metric")
    return metric == start.trainer.cfg.checkpoint.best_checkpoint_metric


def _has_own_best(start: Start) -> bool:
    """A run that starts from another's checkpoint would write no best one until it beat that run's."""
    folder = Path(start.trainer.cfg.checkpoint.save_dir)
    return start.path.parent.resolve() == folder.resolve() or any(folder.glob("checkpoint_best*.pt"))


def _limit_reached(start: Start) -> str | None:
    """The flag, with its value, that leaves the run nothing to do."""
    if not start.keeps_optimizer:
        return None
    cfg, done = start.trainer.cfg, progress_of(start.state) | {"max_update": start.trainer.get_num_updates()}
    if cfg.checkpoint.reset_dataloader:
        done["max_epoch"] = 0
    progress = {name: (cfg.optimization[name], amount) for name, amount in done.items()}
    progress["patience"] = (cfg.checkpoint.patience, _patience_counter().get("num_runs", 0))
    if isinstance(schedule := start.trainer.lr_scheduler, PolynomialDecayLRSchedule) and not schedule.end_learning_rate:
        progress["total_num_update"] = (schedule.total_num_update, done["max_update"])  # its rate stays 0 from there
    return next((f"{flag_name(name)} {end}" for name, (end, amount) in progress.items() if 0 < end <= amount), None)
