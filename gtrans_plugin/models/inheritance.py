"""A checkpoint's settings as the defaults of a new run, and the names that may override them."""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from fairseq.registry import REGISTRIES

from ..errors import InputError, nearest
from ..store.checkpoint import model_flags
from .matching import architecture_of, as_dict, flag_names, own_config

LIMITS = ("max_source_positions", "max_target_positions")
# These start a model from other files, or suit one machine or one run.
NOT_INHERITED = (
    *("pretrained_encoder", "pretrained_decoder", "pretrained_bart", "tune_after", "load_checkpoint_heads"),
    *("encoder_embed_path", "decoder_embed_path", "encoder_layers_to_keep", "decoder_layers_to_keep"),
    *("checkpoint_activations", "offload_activations"),
)


def inherited_settings(state: Mapping[str, Any]) -> dict[str, Any]:
    """The flags that build the checkpoint's model again, without its `arch`."""
    stored = model_flags(state)
    config, task = own_config(stored), as_dict((state.get("cfg") or {}).get("task"))
    left_out = {*NOT_INHERITED, *(config.idle_flags() if config else ())}
    names = [name for name in flag_names(architecture_of(stored)) if not config or hasattr(config, name)]
    settings = {name: stored.get(name) for name in names if name not in left_out}
    settings |= {name: task.get(name) or stored.get(name) for name in LIMITS}
    return {name: value for name, value in settings.items() if value is not None}


def check_overrides(names: Iterable[str], states: Iterable[Mapping[str, Any]]) -> None:
    """fairseq would accept any name, and ignore one that nothing reads."""
    known = {"use_ema", *REGISTRIES}
    for kind in (kind for registry in REGISTRIES.values() for kind in registry["dataclass_registry"].values()):
        known.update(item.name for item in dataclasses.fields(kind))
    for state in states:
        flags = model_flags(state)
        known.update(_keys(state.get("cfg") or {}), flags, flag_names(architecture_of(flags)))
    for name in names:
        if name not in known:
            raise InputError(f"--model-overrides: the model has no setting {name!r}{nearest(name, known)}")


def _keys(section: Any) -> Iterator[str]:
    for name, value in as_dict(section).items():
        yield name
        if isinstance(value, Mapping) or hasattr(value, "_name"):
            yield from _keys(value)
