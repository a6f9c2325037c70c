"""Options that are declared once, as the fields of a dataclass.

A field's type, bounds, default and help stand together. The command line, YAML, JSON, Python's keywords and the
reference page all read them there, and what nobody declared is refused.
"""

import argparse
import math
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from numbers import Integral, Real
from typing import Any, NamedTuple, TypeVar

from .errors import InputError, nearest

OptionsT = TypeVar("OptionsT", bound="Options")


class Kind(NamedTuple):
    """The values that an option takes."""

    description: str
    allows: Callable[[Any], bool]
    parser_options: Mapping[str, Any]


def _is_number(value: Any) -> bool:
    try:
        return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)
    except OverflowError:  # a whole number that no float holds
        return False


def number(description: str, allows: Callable[[Any], bool], metavar: str = "X") -> Kind:
    return Kind(description, lambda value: _is_number(value) and allows(value), {"type": float, "metavar": metavar})


def whole(description: str, allows: Callable[[Any], bool]) -> Kind:
    return Kind(
        description,
        lambda value: _is_number(value) and isinstance(value, Integral) and allows(value),
        {"type": int, "metavar": "N"},
    )


def between(low: int, high: int) -> Kind:
    return whole(f"a whole number from {low:,} to {high:,}", lambda value: low <= value <= high)


def at_least(low: float) -> Kind:
    return number(f"a number of at least {low}", lambda value: value >= low)


def one_of(*choices: str) -> Kind:
    return Kind("one of " + ", ".join(choices), choices.__contains__, {"choices": choices})


def text(metavar: str) -> Kind:
    return Kind("a text", lambda value: isinstance(value, str), {"metavar": metavar})


COUNT = whole("a whole number of at least 1", lambda value: value >= 1)
WHOLE = whole("a whole number of at least 0", lambda value: value >= 0)
RATE = number("at least 0 and below 1", lambda value: 0 <= value < 1, "P")
POSITIVE = number("a number above 0", lambda value: value > 0)
PATH = Kind(
    "a path", lambda value: isinstance(value, str | os.PathLike) and "\0" not in str(value), {"metavar": "PATH"}
)
SWITCH = Kind("True or False", lambda value: isinstance(value, bool), {"action": "store_true"})
ON_OR_OFF = SWITCH._replace(parser_options={"action": argparse.BooleanOptionalAction})


def flag(default: Any, kind: Kind, help: str | None, *aliases: str, **facts: Any) -> Any:
    """Declares an option. One without `help` is not on the command line. `facts` are for its class to read.

    The fact `spelled` is the flag, where that cannot be the field's name.
    """
    return field(default=default, metadata={"kind": kind, "help": help, "aliases": aliases, **facts})


def flag_name(name: str) -> str:
    return "--" + name.replace("_", "-")


def require_known(name: str, known: Collection[str], where: object) -> None:
    """Refuses a setting that nobody declared, in the file or the request `where`."""
    if name not in known:
        raise InputError(
            f"{where} has a setting {name!r}, which is not one of {', '.join(known)}{nearest(name, known)}"
        )


def _flag_of(item: Field[Any]) -> str:
    return item.metadata.get("spelled") or flag_name(item.name)


def _require_allowed(item: Field[Any], value: Any, called: str) -> None:
    kind = item.metadata["kind"]
    if not (value is None and item.default is None) and not kind.allows(value):
        raise InputError(f"{called} must be {kind.description}, not {value!r:.80}")


@dataclass
class Options:
    """A set of options, each declared with `flag`. Making one checks their values."""

    default_wording = "default: {}"

    def __post_init__(self) -> None:
        for item in fields(self):
            _require_allowed(item, getattr(self, item.name), _flag_of(item))

    def with_given(self: OptionsT, values: Mapping[str, Any]) -> OptionsT:
        """A copy in which those of `values` that are its own, and are not None, have replaced its settings."""
        return replace(self, **{name: values[name] for name in vars(self) if values.get(name) is not None})

    @classmethod
    def help_of(cls, item: Field[Any]) -> str | None:
        """An option's help, with its default if it has one and the help does not state it."""
        help: str | None = item.metadata["help"]
        if help is None or "(default: " in help or item.default is False or item.default in (None, ""):
            return help
        return f"{help} ({cls.default_wording.format('on' if item.default is True else item.default)})"

    @classmethod
    def add_flags(cls, parser: argparse._ActionsContainer) -> None:
        """A flag that is not given stays out of the parsed arguments, so that a stored setting can take its place."""
        for item in fields(cls):
            about = item.metadata
            if about["help"] is not None:
                parser.add_argument(
                    _flag_of(item),
                    *about["aliases"],
                    dest=item.name,
                    help=cls.help_of(item),
                    default=argparse.SUPPRESS,
                    **about["kind"].parser_options,
                )

    @classmethod
    def from_args(cls: type[OptionsT], args: Any, defaults: Mapping[str, Any] | None = None) -> OptionsT:
        """Takes its own options from parsed arguments, where None means that one is not given."""
        given = {item.name: getattr(args, item.name, None) for item in fields(cls)}
        return cls(**{**(defaults or {}), **{name: value for name, value in given.items() if value is not None}})

    @classmethod
    def from_mapping(cls: type[OptionsT], values: Mapping[str, Any], where: object) -> OptionsT:
        """Takes the options of a file or a request. Its errors name `where`, and an option as it is written there."""
        known = {item.name: item for item in fields(cls)}
        for name, value in values.items():
            require_known(name, known, where)
            _require_allowed(known[name], value, f"{where}: {name}")
        return cls(**values)
