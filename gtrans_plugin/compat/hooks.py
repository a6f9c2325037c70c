"""Places where fairseq offers a plugin no way in."""

from collections.abc import Callable
from typing import Any

from fairseq.optim import OPTIMIZER_REGISTRY
from fairseq.tasks import FairseqTask
from fairseq.trainer import Trainer

from .patching import around


def wrap_generators(wrap: Callable[[Any], Any]) -> None:
    """Passes each generator that a task builds through `wrap`. A model cannot choose its own search."""

    @around(FairseqTask, "build_generator")
    def build_wrapped(build: Any, *args: Any, **kwargs: Any) -> Any:
        return wrap(build(*args, **kwargs))


def show_models_to_optimizers() -> None:
    """Calls an optimiser class's `inspect_model`, if it has one. It is otherwise given nameless tensors."""

    @around(Trainer, "_build_optimizer")
    def inspect_and_build(build: Any, trainer: Trainer) -> None:
        optimizer_class = OPTIMIZER_REGISTRY.get(getattr(trainer.cfg.optimizer, "_name", None))
        if hasattr(optimizer_class, "inspect_model"):
            optimizer_class.inspect_model(trainer.get_model(), trainer.cfg)
        build(trainer)


def let_models_choose_what_is_trained() -> None:
    """Calls a model's `begin_update`, if it has one.

    The optimiser and the ranks' wrapper list the trained weights once, so a change needs new ones.
    """

    @around(Trainer, "train_step")
    def choose_and_step(step: Any, trainer: Trainer, *args: Any, **kwargs: Any) -> Any:
        model = trainer.get_model()
        if hasattr(model, "begin_update") and model.begin_update(trainer.get_num_updates()):
            schedule, rate = trainer.lr_scheduler.state_dict(), trainer.get_lr()
            trainer.reinitialize()
            trainer.lr_scheduler.load_state_dict(schedule)
            trainer.optimizer.set_lr(rate)
        return step(trainer, *args, **kwargs)

    @around(Trainer, "load_checkpoint")
    def load_and_rewrap(load: Any, trainer: Trainer, *args: Any, **kwargs: Any) -> Any:
        extra_state = load(trainer, *args, **kwargs)
        if hasattr(trainer.get_model(), "begin_update"):
            trainer._wrapped_model = None  # it was made before the checkpoint said what is trained
        return extra_state
