"""`--encoder-layers-to-keep` and `--decoder-layers-to-keep` take layers out of a trained Transformer.

The result is an ordinary, shallower model. It computes what the whole one does when LayerDrop skips those layers.
"""

import re
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from ..errors import InputError
from ..options import Kind

SIDES = ("encoder", "decoder")
LAYER_NUMBERS = Kind(
    "layer numbers from 0, like 0,2",
    lambda text: bool(re.fullmatch(r"\d+(, ?\d+)*", str(text))),
    {"metavar": "LIST"},
)


def kept_layers(numbers: object) -> list[int]:
    """Reads the value of one of the two flags. It is empty if the flag is not given."""
    return [] if numbers is None else sorted({int(number) for number in str(numbers).split(",")})


def pruned_flags(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> dict[str, Any]:
    """Gives a checkpoint's model flags as they are once it has only the layers that `wanted` keeps."""
    flags = dict(stored)
    for side in SIDES:
        name, depth = f"{side}_layers_to_keep", stored.get(f"{side}_layers")
        if depth and wanted.get(name) not in (None, stored.get(name)) and LAYER_NUMBERS.allows(wanted[name]):
            kept = kept_layers(wanted[name])
            _require_layers(side, kept, depth)
            flags |= {name: wanted[name], f"{side}_layers": len(kept)}
    return flags


def pruned_weights(weights: Mapping[str, Tensor], side: str, kept: list[int]) -> dict[str, Tensor]:
    """Keeps these layers of one side, and numbers them anew. Weights that are already so shallow stay as they are."""
    pattern = re.compile(rf"{side}\.layers\.(\d+)\.(.+)")
    depth = len({found[1] for name in weights if (found := pattern.fullmatch(name))})
    if len(kept) in (0, depth):
        return dict(weights)
    _require_layers(side, kept, depth)
    result = {}
    for name, value in weights.items():
        if not (found := pattern.fullmatch(name)):
            result[name] = _merged_channels(value, kept) if name == f"{side}.fusion.weights" else value
        elif int(found[1]) in kept:
            result[f"{side}.layers.{kept.index(int(found[1]))}.{found[2]}"] = value
    return result


def _require_layers(side: str, kept: list[int], depth: int) -> None:
    if kept[-1] >= depth:
        raise InputError(f"--{side}-layers-to-keep names layer {kept[-1]}, but the {side} has layers 0 to {depth - 1}")


def _merged_channels(weights: Tensor, kept: list[int]) -> Tensor:
    """Shortens a `ChannelFusion`'s weights [1 + layers, ...]. A skipped layer adds to its input's weight."""
    return torch.stack([part.sum(dim=0) for part in weights.tensor_split([layer + 1 for layer in kept])])
