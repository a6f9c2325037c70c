"""A trained Transformer as a GTrans model that computes the same, until fine-tuning brings in its lower groups."""

import math
from argparse import Namespace
from pathlib import Path
from typing import Any

import torch
from omegaconf import OmegaConf

from ..errors import InputError
from ..models.admin import AdminModel
from ..models.gtrans import GTransConfig, GTransModel
from ..models.transformer import TransformerCore
from ..store.checkpoint import read_checkpoint, without_training_state
from .core import as_core
from .source import check_checkpoint_output, load_for_export, save_checkpoint

ARCHITECTURE = "gtrans_base"  # only a name here: every setting is stored


def graft(
    data: Path,
    path: Path,
    output: Path,
    *,
    fade_in: int,
    group_layers: tuple[int | None, int | None] = (None, None),
    ema: bool = False,
) -> None:
    """`group_layers` are the encoder's and the decoder's; a side without one is cut in two."""
    check_checkpoint_output(data, path, output)
    model, config, task = load_for_export(data, path, ema)
    plain = as_core(model, config, task, path, "a graft")
    if type(plain) not in (TransformerCore, AdminModel):
        kind = "a GTrans model already" if isinstance(plain, GTransModel) else "not a plain Transformer"
        raise InputError(f"{path} is {kind}")

    flags = _grafted_flags(plain.config, group_layers, fade_in)
    grafted = GTransModel.build_model(flags, task)
    grafted.load_state_dict(grafted.state_dict() | plain.state_dict())
    if plain.encoder.layer_norm is None:
        _move_last_norm(grafted.encoder)

    settings: Any = OmegaConf.to_container(config, resolve=True, enum_to_str=True)
    state = without_training_state(read_checkpoint(path), grafted.state_dict())
    state["optimizer_history"] = [state["optimizer_history"][-1] | {"num_updates": 0}]  # which the fade counts
    save_checkpoint(state | {"args": None, "cfg": settings | {"model": flags}}, path, output)


def _grafted_flags(plain: Any, group_layers: tuple[int | None, int | None], fade_in: int) -> Namespace:
    settings = plain.portable_settings() | {"fade_in": fade_in}
    for side, size in zip(("encoder", "decoder"), group_layers, strict=True):
        settings[f"{side}_group_layers"] = size or math.ceil(settings[f"{side}_layers"] / 2)
        settings[f"{side}_group_type"] = "sparse"
    return Namespace(**vars(GTransConfig(**settings)), arch=ARCHITECTURE, _name=ARCHITECTURE, preset_applied=True)


@torch.no_grad()
def _move_last_norm(encoder: Any) -> None:
    """The fusion's LayerNorm would undo the top layer's gain and bias, so it takes them over."""
    last = encoder.layers[-1].final_layer_norm
    encoder.layer_norm.weight.copy_(last.weight)
    encoder.layer_norm.bias.copy_(last.bias)
    # The fusion then passes on a variance of 1, beside which the second LayerNorm's epsilon is nothing.
    weights = encoder.fusion.layer_weights()
    last.weight.fill_(len(weights) / weights[len(encoder.layers)])
    last.bias.zero_()
