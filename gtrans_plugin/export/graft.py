"""A trained Transformer as a GTrans model that computes the same, until fine-tuning brings in its lower groups."""

import math
from argparse import Namespace
from pathlib import Path
from typing import Any

import torch

from ..errors import InputError
from ..models.admin import AdminModel
from ..models.gtrans import GTransConfig, GTransModel
from ..models.transformer import TransformerCore
from .core import as_core
from .options import GraftOptions
from .probe import Probe, read_checkpoint_back
from .source import Source
from .verifying import Verifier

ARCHITECTURE = "gtrans_base"  # only a name here: every setting is stored


def graft(data: Path, path: Path, output: Path, **given: Any) -> None:
    """Writes the checkpoint of the grafted model. `given` are fields of `GraftOptions`."""
    options = GraftOptions(**given)
    source = Source.of(data, path, options.overwrite)
    source.check_file(output)
    loaded = source.load(options)
    plain = as_core(loaded, "a graft")
    if type(plain) not in (TransformerCore, AdminModel):
        kind = "a GTrans model already" if isinstance(plain, GTransModel) else "not a plain Transformer"
        raise InputError(f"{path} is {kind}")

    source.claim = Verifier(Probe(loaded), "a graft", read_checkpoint_back).guarding(source.claim)
    flags = _grafted_flags(plain.config, options)
    grafted = GTransModel.build_model(flags, loaded.task)
    grafted.load_state_dict(grafted.state_dict() | plain.state_dict())
    if plain.encoder.layer_norm is None:
        _move_last_norm(grafted.encoder)

    state = source.checkpoint(loaded, grafted.state_dict())
    state["cfg"]["model"] = flags
    state["optimizer_history"][-1]["num_updates"] = 0  # the fade counts from here
    source.save_file(state, output)


def _grafted_flags(plain: Any, options: GraftOptions) -> Namespace:
    settings = plain.portable_settings() | {"fade_in": options.fade_in}
    for side in ("encoder", "decoder"):
        size = getattr(options, f"{side}_group_layers")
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
