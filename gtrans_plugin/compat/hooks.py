"""Moments of a run at which fairseq offers a plugin no way in. Each is a list of functions, called in order."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple

from fairseq.tasks import FairseqTask
from fairseq.trainer import Trainer


class Resume(NamedTuple):
    """A trainer that is about to load `path`, whose `state` is None if there is no such file."""

    trainer: Trainer
    path: Path
    state: dict[str, Any] | None
    keeps_optimizer: bool


trainer_made: list[Callable[[Trainer], None]] = []
around_resuming: list[Callable[[Resume], AbstractContextManager[None]]] = []
before_optimizer: list[Callable[[Trainer], None]] = []
before_update: list[Callable[[Trainer], None]] = []
checkpoint_read: list[Callable[[str, Mapping[str, Any], dict[str, Any]], None]] = []  # path, overrides, state
model_loaded: list[Callable[[Any, FairseqTask], None]] = []  # the checkpoint's config, and the task
generator_built: list[Callable[[Any], Any]] = []  # each returns the generator to use
before_interactive: list[Callable[[Any], None]] = []  # the config of `fairseq-interactive`


def build_optimizer(stock: Any, trainer: Trainer) -> None:
    for hook in before_optimizer:
        hook(trainer)
    stock(trainer)


def build_generator(stock: Any, *args: Any, **kwargs: Any) -> Any:
    generator = stock(*args, **kwargs)
    for hook in generator_built:
        generator = hook(generator)
    return generator
