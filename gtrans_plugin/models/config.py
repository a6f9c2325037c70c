"""Flat dataclasses as fairseq flags and presets.

fairseq's own route, `register_model(dataclass=...)`, silently ignores presets and nested size flags.
"""

import argparse
import logging
import math
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, TypeVar

from fairseq.models import register_model_architecture
from omegaconf import OmegaConf, open_dict

from ..errors import InputError

logger = logging.getLogger(__name__)

ConfigT = TypeVar("ConfigT", bound="Config")


class Kind(NamedTuple):
    """The values that a flag takes."""

    description: str
    allows: Callable[[Any], bool]
    parser_options: Mapping[str, Any]


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


COUNT = Kind("a whole number of at least 1", lambda n: isinstance(n, int) and n >= 1, {"type": int, "metavar": "N"})
RATE = Kind("at least 0 and below 1", lambda x: _is_number(x) and 0 <= x < 1, {"type": float, "metavar": "P"})
POSITIVE = Kind("a number above 0", lambda x: _is_number(x) and x > 0, {"type": float, "metavar": "X"})
WHOLE = Kind("a whole number of at least 0", lambda n: isinstance(n, int) and n >= 0, {"type": int, "metavar": "N"})
PATH = Kind("a path", lambda path: isinstance(path, str), {"metavar": "PATH"})
SWITCH = Kind("True or False", lambda on: isinstance(on, bool), {"action": "store_true"})


def at_least(low: float) -> Kind:
    return Kind(f"a number of at least {low}", lambda x: _is_number(x) and x >= low, {"type": float, "metavar": "X"})


def one_of(*choices: str) -> Kind:
    return Kind("one of " + ", ".join(choices), choices.__contains__, {"choices": choices})


def flag(default: Any, kind: Kind, help: str | None, *aliases: str) -> Any:
    """A config field. Without `help`, the flag belongs to the task and is only read here."""
    return field(default=default, metadata={"kind": kind, "help": help, "aliases": aliases})


def flag_name(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass
class Config:
    """A model's settings. Making one checks them."""

    def __post_init__(self) -> None:
        for item in fields(self):
            value, kind = getattr(self, item.name), item.metadata["kind"]
            if not (value is None and item.default is None) and not kind.allows(value):
                raise InputError(f"{flag_name(item.name)} must be {kind.description}, not {value!r}")

    def idle_flags(self) -> dict[str, str]:
        """The fields that other settings leave without effect, each with the setting that does so."""
        return {}

    @classmethod
    def adapt_preset(cls, args: Any, preset: Mapping[str, Any]) -> Mapping[str, Any]:
        """The preset for a new model with these flags: pretrained weights bring their own shape."""
        return preset

    @classmethod
    def add_flags(cls, parser: argparse.ArgumentParser) -> None:
        for item in fields(cls):
            about = item.metadata
            if about["help"] is not None:
                parser.add_argument(
                    flag_name(item.name),
                    *about["aliases"],
                    help=about["help"],
                    default=argparse.SUPPRESS,
                    **about["kind"].parser_options,
                )

    @classmethod
    def from_args(cls: type[ConfigT], args: Any, preset: Mapping[str, Any] | None = None) -> ConfigT:
        given = {item.name: getattr(args, item.name, None) for item in fields(cls)}
        return cls(**{**(preset or {}), **{name: value for name, value in given.items() if value is not None}})


def store(args: Any, **values: Any) -> None:
    """Writes into the flags that fairseq saves in each checkpoint."""
    with open_dict(args) if OmegaConf.is_config(args) else nullcontext():
        for name, value in values.items():
            setattr(args, name, value)


def register_presets(model: str, config_class: type[Config], presets: Mapping[str, Mapping[str, Any]]) -> None:
    """Registers an `--arch` for each preset. Every setting is stored, so later presets change no checkpoint."""

    def register(name: str, preset: Mapping[str, Any]) -> None:
        @register_model_architecture(model, name)
        def apply_preset(args: Any) -> None:
            # fairseq calls this again on each load. A setting that is newer than the checkpoint keeps its default.
            if getattr(args, "preset_applied", False):
                return
            config = config_class.from_args(args, config_class.adapt_preset(args, preset))
            for idle, cause in config.idle_flags().items():
                if getattr(args, idle, None) is not None:
                    logger.warning("%s has no effect with %s", flag_name(idle), cause)
            store(args, preset_applied=True, **vars(config))

    for name, preset in presets.items():
        register(name, preset)
