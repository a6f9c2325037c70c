"""Two places where fairseq offers a plugin no way in."""

import functools
from collections.abc import Callable
from typing import Any

from fairseq.optim import OPTIMIZER_REGISTRY
from fairseq.tasks import FairseqTask
from fairseq.trainer import Trainer


def wrap_generators(wrap: Callable[[Any], Any]) -> None:
    """Passes each generator that a task builds through `wrap`. A model cannot choose its own search."""
    build_generator = FairseqTask.build_generator

    @functools.wraps(build_generator)
    def build_wrapped_generator(*args: Any, **kwargs: Any) -> Any:
        return wrap(build_generator(*args, **kwargs))

    FairseqTask.build_generator = build_wrapped_generator


def show_models_to_optimizers() -> None:
    """Calls an optimiser class's `inspect_model`, if it has one. It is otherwise given nameless tensors."""
    build_optimizer = Trainer._build_optimizer

    @functools.wraps(build_optimizer)
    def inspect_and_build(trainer: Trainer) -> None:
        optimizer_class = OPTIMIZER_REGISTRY.get(getattr(trainer.cfg.optimizer, "_name", None))
        if hasattr(optimizer_class, "inspect_model"):
            optimizer_class.inspect_model(trainer.get_model(), trainer.cfg)
        build_optimizer(trainer)

    Trainer._build_optimizer = inspect_and_build
