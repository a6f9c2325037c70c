"""`--lr-scheduler timed`: a learning rate that follows the clock, for a machine whose speed is not known."""

import math
from dataclasses import dataclass, field
from typing import Any

from fairseq.dataclass import FairseqDataclass
from fairseq.optim import FairseqOptimizer
from fairseq.optim.lr_scheduler import FairseqLRScheduler, register_lr_scheduler
from omegaconf import II

from ..errors import InputError

LONGEST_WARMUP = 0.3  # of the run


@dataclass
class TimedConfig(FairseqDataclass):
    warmup_updates: int = field(
        default=0, metadata={"help": "updates of warm-up; it never takes more than 30%% of the run"}
    )
    lr: Any = II("optimization.lr")
    stop_time_hours: float = II("optimization.stop_time_hours")
    max_update: int = II("optimization.max_update")


@register_lr_scheduler("timed", dataclass=TimedConfig)
class TimedSchedule(FairseqLRScheduler):
    """Rises to `--lr`, then falls in a line to 0 at `--stop-time-hours`, or at `--max-update`, whichever is first."""

    def __init__(self, cfg: TimedConfig, optimizer: FairseqOptimizer) -> None:
        super().__init__(cfg, optimizer)
        self.length = 3600 * cfg.stop_time_hours if cfg.stop_time_hours > 0 else math.inf  # in seconds
        if self.length == math.inf and not cfg.max_update:
            raise InputError("--lr-scheduler timed needs --stop-time-hours or --max-update, the length of the run")
        if cfg.warmup_updates < 0:
            raise InputError(f"--warmup-updates must be at least 0, not {cfg.warmup_updates}")
        self.seconds = 0.0  # of training; `hooks/training.py` keeps it up to date
        self.peak_at: float | None = None  # the share of the run at which the warm-up ended

    def step_update(self, num_updates: int) -> float:
        cfg = self.cfg
        done = max(self.seconds / self.length, num_updates / (cfg.max_update or math.inf))
        warmed = max((num_updates + 1) / max(cfg.warmup_updates, 1), done / LONGEST_WARMUP)
        if self.peak_at is None and warmed >= 1:
            self.peak_at = min(done, LONGEST_WARMUP)
        rate = cfg.lr[0] * (warmed if self.peak_at is None else max(0, 1 - done) / (1 - self.peak_at))
        self.optimizer.set_lr(rate)
        return rate

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"seconds": self.seconds, "peak_at": self.peak_at}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self.seconds, self.peak_at = state.get("seconds", 0.0), state.get("peak_at")
