"""Models that train other weights as the run goes on, as BART's translator does. They have a `begin_update`."""

from collections.abc import Iterator
from contextlib import contextmanager

from fairseq.trainer import Trainer

from ..compat.hooks import Resume


def begin_update(trainer: Trainer) -> None:
    """The optimiser and the ranks' wrapper list the trained weights once, so a new stage needs new ones."""
    model = trainer.get_model()
    if hasattr(model, "begin_update") and model.begin_update(trainer.get_num_updates()):
        schedule, rate = trainer.lr_scheduler.state_dict(), trainer.get_lr()
        trainer.reinitialize()
        trainer.lr_scheduler.load_state_dict(schedule)
        trainer.optimizer.set_lr(rate)


@contextmanager
def wrap_again(run: Resume) -> Iterator[None]:
    """The ranks' wrapper was made before the checkpoint said which stage the run is in."""
    yield
    if hasattr(run.trainer.get_model(), "begin_update"):
        run.trainer._wrapped_model = None
