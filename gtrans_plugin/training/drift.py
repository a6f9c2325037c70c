"""Moves fine-tuned weights some way back to their start (Wortsman et al. 2022, arXiv 2109.01903).

The first steps back cost the new domain little, and give the old one back much of what it has lost.
"""

from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor

from ..nn.adapters import merge_adapters
from ..store.checkpoint import read_checkpoint, save_checkpoint_as


def write_mixture(checkpoint: Path, ema: bool, start: Mapping[str, Tensor], share: float, output: Path) -> None:
    """Writes a checkpoint whose weights are `share * start + (1 - share) * tuned`. New rows stay as they were tuned."""
    state = read_checkpoint(checkpoint)
    weights = merge_adapters(state["extra_state"]["ema"] if ema else state["model"])
    done = set()  # a tied table has several names
    for name in start.keys() & weights.keys():
        old, tuned = start[name], weights[name]
        own = tuned[: len(old)] if old.dim() else tuned
        if tuned.is_floating_point() and tuned.data_ptr() not in done and not torch.equal(own, old):
            own.lerp_(old.to(own.dtype), share)  # in memory only
            done.add(tuned.data_ptr())
    extra = {name: value for name, value in state["extra_state"].items() if not name.startswith("ema")}
    state.pop("last_optimizer_state", None)
    save_checkpoint_as(state | {"model": weights, "extra_state": extra}, output)
