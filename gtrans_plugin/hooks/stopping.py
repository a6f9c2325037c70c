"""Patience, the best score and the end of a run, carried over a restart."""

import hashlib
import logging
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from fairseq.trainer import Trainer

from ..compat.hooks import Resume
from ..compat.table import loaded_command
from ..models.matching import as_dict

logger = logging.getLogger(__name__)

PATIENCE, YARDSTICK = "patience", "validated_on"  # our keys in a checkpoint's extra state

_yardsticks: WeakKeyDictionary[Trainer, str] = WeakKeyDictionary()


def state(trainer: Trainer) -> dict[str, Any]:
    return {PATIENCE: {name: _counter().get(name) for name in ("best", "num_runs")}, YARDSTICK: _yardstick(trainer)}


def restore(run: Resume, extra_state: dict[str, Any]) -> None:
    settings, counter = run.trainer.cfg.checkpoint, _counter()
    counter.pop("best", None)
    counter["num_runs"] = 0
    if run.keeps_optimizer and not settings.reset_meters and _is_comparable(run, extra_state):
        saved = extra_state.get(PATIENCE, {})
        counter |= saved if saved.get("best") is not None else {"best": extra_state.get("best")}
        if not _has_own_best(run):
            extra_state.pop("best", None)
    else:
        extra_state.pop("best", None)
    if reason := _reason_to_stop(run.trainer, counter["num_runs"]):
        logger.warning("%s is of a run that has reached %s, so there is nothing to train", run.path, reason)
        run.trainer.cfg.optimization.max_epoch = -1  # fairseq looks at its other limits only after an update


def _counter() -> dict[str, Any]:
    """fairseq counts in the attributes of a function. Another program's loop has no such count."""
    command = loaded_command("fairseq_cli.train")
    return vars(command.should_stop_early) if hasattr(command, "should_stop_early") else {}


def _yardstick(trainer: Trainer) -> str:
    """Tells one validation set and metric from another, wherever the data folder has moved."""
    if trainer not in _yardsticks:
        settings = trainer.cfg.checkpoint
        dataset = trainer.task.datasets.get(trainer.cfg.dataset.valid_subset.split(",")[0], ())
        try:
            lengths = sorted(int(dataset.num_tokens(index)) for index in range(len(dataset)))
        except (NotImplementedError, AttributeError, TypeError):  # another plugin's kind of dataset
            lengths = []
        described = (settings.best_checkpoint_metric, settings.maximize_best_checkpoint_metric, lengths)
        _yardsticks[trainer] = hashlib.sha256(repr(described).encode()).hexdigest()
    return _yardsticks[trainer]


def _is_comparable(run: Resume, extra_state: dict[str, Any]) -> bool:
    if YARDSTICK in extra_state:
        return extra_state[YARDSTICK] == _yardstick(run.trainer)
    stored = as_dict(((run.state or {}).get("cfg") or {}).get("checkpoint"))
    return stored.get("best_checkpoint_metric") == run.trainer.cfg.checkpoint.best_checkpoint_metric


def _has_own_best(run: Resume) -> bool:
    """A run that starts from another's checkpoint would write no best one until it beat that run's."""
    folder = Path(run.trainer.cfg.checkpoint.save_dir)
    return run.path.parent.resolve() == folder.resolve() or any(folder.glob("checkpoint_best*.pt"))


def _reason_to_stop(trainer: Trainer, bad_validations: int) -> str | None:
    limits = trainer.cfg.optimization
    progress = {
        "--max-update": (limits.max_update, trainer.get_num_updates()),
        "--stop-time-hours": (limits.stop_time_hours, trainer._previous_training_time / 3600),
        "--patience": (trainer.cfg.checkpoint.patience, bad_validations),
    }
    return next((f"{flag} {limit}" for flag, (limit, done) in progress.items() if 0 < limit <= done), None)
