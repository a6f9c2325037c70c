"""Moments of a run at which fairseq offers a plugin no way in. Each is a list of functions, called in order."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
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


flag_defaults: list[Callable[[Namespace], dict[str, Any]]] = []  # gets the flags that every command has
flag_unknown: list[Callable[[ArgumentParser, Namespace, str], str]] = []  # each returns an end for the message
flags_parsed: list[Callable[[Namespace], None]] = []
before_model: list[Callable[[Any], None]] = []  # the model's section of the config
trainer_made: list[Callable[[Trainer], None]] = []
around_resuming: list[Callable[[Resume], AbstractContextManager[None]]] = []
resumed: list[Callable[[Resume, dict[str, Any]], None]] = []  # with the extra state that fairseq is about to read
before_optimizer: list[Callable[[Trainer], None]] = []
before_update: list[Callable[[Trainer], None]] = []
around_saving: list[Callable[[Trainer], AbstractContextManager[None]]] = []  # all the files of one save
extra_state: list[Callable[[Trainer], dict[str, Any]]] = []  # what each returns is saved
before_ensemble: list[Callable[[Sequence[str]], None]] = []
checkpoint_read: list[Callable[[str, Mapping[str, Any], dict[str, Any]], None]] = []  # path, overrides, state
model_loaded: list[Callable[[Any, FairseqTask], None]] = []  # the checkpoint's config, and the task
generator_built: list[Callable[[Any], Any]] = []  # each returns the generator to use
before_interactive: list[Callable[[Any], None]] = []  # the config of `fairseq-interactive`


def build_model(stock: Any, task: FairseqTask, cfg: Any, *args: Any, **kwargs: Any) -> Any:
    for hook in before_model:
        hook(cfg)
    return stock(task, cfg, *args, **kwargs)


def save(stock: Any, settings: Any, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
    with ExitStack() as stack:
        for hook in around_saving:
            stack.enter_context(hook(trainer))
        stock(settings, trainer, *args, **kwargs)


def take_state(stock: Any, trainer: Trainer) -> dict[str, Any]:
    state = stock(trainer)
    for hook in extra_state:
        state["extra_state"] |= hook(trainer)
    return state


def build_optimizer(stock: Any, trainer: Trainer) -> None:
    for hook in before_optimizer:
        hook(trainer)
    stock(trainer)


def build_generator(stock: Any, *args: Any, **kwargs: Any) -> Any:
    generator = stock(*args, **kwargs)
    for hook in generator_built:
        generator = hook(generator)
    return generator
