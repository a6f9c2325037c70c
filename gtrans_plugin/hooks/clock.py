"""Tells `--lr-scheduler timed` the time, from the trainer's clock, which also ends the run."""

from collections.abc import Iterator
from contextlib import contextmanager

from fairseq.trainer import Trainer

from ..compat.hooks import Resume
from ..optim.timed import TimedSchedule


def tell_time(trainer: Trainer) -> None:
    """Ranks with different rates would drift apart, and their clocks agree only once an update has averaged them."""
    agreed = trainer.data_parallel_world_size == 1 or trainer._cumulative_training_time is not None
    if agreed and isinstance(trainer.lr_scheduler, TimedSchedule):
        trainer.lr_scheduler.seconds = float(trainer.cumulative_training_time())
        trainer.lr_step_update()


@contextmanager
def restart_for_new_run(run: Resume) -> Iterator[None]:
    """fairseq would count a fine-tuned checkpoint's own hours against `--stop-time-hours`."""
    yield
    if not run.keeps_optimizer:
        run.trainer._previous_training_time = 0
