"""The flags of fairseq's commands: their defaults come from the checkpoint, and none is ignored."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import fields
from pathlib import Path
from typing import Any

from fairseq import utils
from fairseq.registry import REGISTRIES
from fairseq.tasks import TASK_DATACLASS_REGISTRY
from omegaconf import OmegaConf

from ..compat.mistakes import refuse_interpolation, report_mistakes_plainly
from ..errors import InputError, nearest
from ..models.base import config_class_of
from ..models.config import store
from ..models.inheritance import LIMITS, check_overrides
from ..models.matching import as_dict, flag_names
from ..models.vocabulary import is_new_model
from ..options import flag_name
from ..search.limits import check_beam
from ..store.checkpoint import read_checkpoint
from .compiling import COMPILE, require_compilable
from .defaults import (
    PRECISIONS,
    CheckpointDefaults,
    FairseqCommand,
    checkpoint_to_train,
    given_flags,
    model_settings,
    overrides_of,
)

READ_BY_FAIRSEQ = ("_name", "arch", "base_layers", *LIMITS)  # from any model's section of a config
TRAINING_SWITCHES = {
    "reset_settings": "take only the model's and the task's settings from the checkpoint that is resumed",
    "fp32": "train in full precision, whatever the checkpoint did",
    COMPILE: "compile a Transformer's layers with torch.compile; a resumed run needs it again",
}
MOST_OWNERS = 3  # a longer list is no help
NOT_READ_BY_INTERACTIVE = ("prefix_size", "score_reference", "results_path")

flags_given: ContextVar[frozenset[str]] = ContextVar("the names on the last command line", default=frozenset())


def parse(stock: Any, parser: Any, input_args: Any = None, parse_known: bool = False, *more: Any, **named: Any) -> Any:
    if more or any(named.values()) or parse_known:
        return stock(parser, input_args, parse_known, *more, **named)
    words = sys.argv[1:] if input_args is None else list(input_args)
    if input_args is None:
        report_mistakes_plainly()
    for word in words:
        refuse_interpolation(word)
    command = FairseqCommand.of(parser)
    if command.trains:
        for name, help in TRAINING_SWITCHES.items():
            parser.add_argument(flag_name(name), action="store_true", help=help)

    defaults = CheckpointDefaults(parser, words, command)
    if command.trains and not (defaults.values.get("arch") or given_flags(parser, words).get("arch")):
        raise InputError(f"give --arch: there is no checkpoint {defaults.wanted} to take a model from")
    args, unknown = stock(parser, input_args, True, modify_parser=defaults.apply)
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{_hint(parser, args, unknown[0].partition('=')[0])}")
    given = given_flags(parser, words)
    defaults.complete(args, given)
    _refuse_idle_flags(command, given)
    if command.decodes:
        check_beam(args.beam)
    _check_model_overrides(args)
    flags_given.set(frozenset(given))
    for name in TRAINING_SWITCHES:
        vars(args).pop(name, None)
    if COMPILE in given:
        require_compilable(args.arch)
        args.compile = True
    return args


def complete_hydra_model(stock: Any, task: Any, flags: Any, *args: Any, **kwargs: Any) -> Any:
    """`fairseq-hydra-train` has no parser to refuse a key or to supply a default."""
    architecture = getattr(flags, "_name", None) or ""
    if OmegaConf.is_config(flags) and COMPILE in flags and flags[COMPILE]:
        require_compilable(architecture)
    is_from_hydra = OmegaConf.is_config(flags) and is_new_model(flags) and not getattr(flags, "preset_applied", False)
    if is_from_hydra and config_class_of(architecture):
        given, known = as_dict(flags), [*flag_names(architecture), *READ_BY_FAIRSEQ, COMPILE]
        for name in given:
            if name not in known:
                hint = _unsupported(architecture) if name in flag_names("transformer") else nearest(name, known)
                raise InputError(f"model.{name} is no setting of {architecture}{hint}")
        if (root := flags._get_parent()) is not None:
            path, resumes = checkpoint_to_train(as_dict(root.get("checkpoint")))
            stored = model_settings(read_checkpoint(path), architecture, resumes) if path.is_file() else {}
            store(flags, **{name: value for name, value in stored.items() if name not in (*given, "arch")})
    return stock(task, flags, *args, **kwargs)


def _hint(parser: ArgumentParser, args: Namespace, flag: str) -> str:
    """The end of the message about an unknown flag."""
    architecture = getattr(args, "arch", None) or ""
    if config_class_of(architecture) and flag.removeprefix("--").replace("-", "_") in flag_names("transformer"):
        return _unsupported(architecture)
    if 0 < len(owners := _owners(flag)) <= MOST_OWNERS:
        return f"; {flag} needs {' or '.join(owners)}"
    return nearest(flag, parser._option_string_actions) if flag.startswith("--") else ""


def _owners(flag: str) -> list[str]:
    """Names the tasks, criteria, optimisers and other choices that bring a flag with them."""
    choices = {name: registry["dataclass_registry"] for name, registry in REGISTRIES.items()}
    return [
        f"{flag_name(kind)} {name}"
        for kind, configs in ({"task": TASK_DATACLASS_REGISTRY} | choices).items()
        for name, config in configs.items()
        if flag in (flag_name(item.name) for item in fields(config))
    ]


def _unsupported(architecture: str) -> str:
    return f"; fairseq's own Transformer has it, but it is unsupported with --arch {architecture}"


def _refuse_idle_flags(command: FairseqCommand, given: Mapping[str, Any]) -> None:
    if "fp32" in given and (others := [name for name in PRECISIONS[1:] if name in given]):
        raise InputError(f"--fp32 excludes {flag_name(others[0])}")
    if ("lm_path" in given) != ("lm_weight" in given):
        raise InputError("--lm-path and --lm-weight have an effect only together")
    for name in NOT_READ_BY_INTERACTIVE if command.is_interactive else ():
        if given.get(name):
            raise InputError(f"{flag_name(name)} has no effect in fairseq-interactive; use fairseq-generate")


def _check_model_overrides(args: Namespace) -> None:
    overrides = overrides_of(args)
    paths = [Path(path) for path in utils.split_paths(args.path)] if overrides and args.path else []
    if paths and all(path.is_file() for path in paths):
        check_overrides(overrides, map(read_checkpoint, paths))
