"""The moving average of the weights, which fairseq steps with four calls for each name, and a tied table thrice."""

from itertools import chain
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor, nn


@torch.no_grad()
def step_together(stock: Any, ema: Any, model: nn.Module, *args: Any, **kwargs: Any) -> None:
    """Steps each weight once, in three calls for all. A state dict that holds other things is left to fairseq."""
    shadow = ema.model
    kept = dict(chain(shadow.named_parameters(remove_duplicate=False), shadow.named_buffers(remove_duplicate=False)))
    averages = ema.fp32_params if ema.config.ema_fp32 else kept
    first_names: dict[Any, str] = {}
    for name, value in averages.items():
        first_names.setdefault((value.data_ptr(), value.shape) if torch.is_tensor(value) else name, name)
    repeated = averages.keys() - first_names.values()
    weights = {name: value for name, value in model.state_dict().items() if name not in repeated}
    names = [name for name in weights if "version" not in name]
    if ema.skip_keys or not all(name in kept and _can_average(averages.get(name), weights[name]) for name in names):
        stock(ema, SimpleNamespace(state_dict=lambda: weights), *args, **kwargs)
        return
    targets = [averages[name] for name in names]
    torch._foreach_lerp_(targets, _in_types_of(targets, [weights[name] for name in names]), 1 - ema.decay)
    if averages is not kept:
        torch._foreach_copy_([kept[name] for name in names], targets)


def _can_average(average: Tensor | None, weight: Tensor) -> bool:
    return (
        average is not None
        and average.is_floating_point()
        and (average.shape, average.device) == (weight.shape, weight.device)
    )


def _in_types_of(models: list[Tensor], tensors: list[Tensor]) -> list[Tensor]:
    if all(model.dtype == tensor.dtype for model, tensor in zip(models, tensors, strict=True)):
        return tensors
    converted = list(map(torch.empty_like, models))
    torch._foreach_copy_(converted, tensors)
    return converted
