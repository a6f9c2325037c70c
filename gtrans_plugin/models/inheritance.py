"""This file says which of a checkpoint's settings a new run inherits, and which a user may override."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fairseq.registry import REGISTRIES

from ..errors import InputError, nearest
from ..store.checkpoint import model_flags
from .matching import FAIRSEQ_FOR_ONE_RUN, architecture_of, as_dict, flag_names, own_config
from .pruning import pruned_flags

LIMITS = ("max_source_positions", "max_target_positions")


def inherited_settings(state: Mapping[str, Any]) -> dict[str, Any]:
    """Gives the flags that build the checkpoint's model again, without its `arch`."""
    stored = model_flags(state)
    if config := own_config(stored):
        settings = config.inherited_settings()
    else:
        settings = {name: stored.get(name) for name in flag_names(architecture_of(stored))}
        settings = {name: value for name, value in settings.items() if name not in FAIRSEQ_FOR_ONE_RUN}
    task = as_dict((state.get("cfg") or {}).get("task"))
    settings |= {name: task.get(name) or stored.get(name) for name in LIMITS}
    return {name: value for name, value in settings.items() if value is not None}


def check_overrides(overrides: Mapping[str, Any], states: Iterable[Mapping[str, Any]]) -> None:
    """Refuses a name in `--model-overrides` that no model reads, which fairseq would accept and ignore."""
    known = {"use_ema", *REGISTRIES}
    idle: dict[str, str] = {}
    for kind in (kind for registry in REGISTRIES.values() for kind in registry["dataclass_registry"].values()):
        known.update(item.name for item in dataclasses.fields(kind))
    for state in states:
        flags = model_flags(state)
        config = own_config({**pruned_flags(flags, overrides), **overrides})
        own_idle = config.idle_flags() if config else {}
        idle |= own_idle
        known |= {*_keys(state.get("cfg") or {}), *flags, *flag_names(architecture_of(flags))} - own_idle.keys()
    for name in overrides:
        if name in idle and name not in known:
            raise InputError(f"--model-overrides: {name} has no effect on a model with {idle[name]}; leave it out")
        if name not in known:
            raise InputError(f"--model-overrides: the model has no setting {name!r}{nearest(name, known)}")


def _keys(section: Any) -> Iterator[str]:
    for name, value in as_dict(section).items():
        yield name
        if isinstance(value, Mapping) or hasattr(value, "_name"):
            yield from _keys(value)
