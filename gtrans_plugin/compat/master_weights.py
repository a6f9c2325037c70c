"""The fp32 copy of the weights that `--fp16` and `--bf16` optimise.

fairseq looks for a GPU to keep it on, and copies to and from it one parameter at a time: a kernel launch for each.
"""

from typing import Any, NamedTuple

import torch
from fairseq.optim import FP16Optimizer
from torch import Tensor, nn


class Copies(NamedTuple):
    """For each half-precision parameter, its fp32 value and gradient. They may be views of one flat tensor."""

    halves: list[Any]
    values: list[Tensor]
    gradients: list[Tensor]


def build(stock: Any, optimizer_class: type, args: Any, params: list[Tensor], flatten: bool = True) -> Any:
    """The flat form is a dictionary, with a parameter for each device's index."""
    if not flatten:
        return stock(optimizer_class, args, params, flatten)
    flat = {}
    for device, group in _by_device(params).items():
        flat[device] = nn.Parameter(torch.cat([one.detach().flatten() for one in group]).float())
        flat[device].grad = torch.zeros_like(flat[device])
    return flat


def zero_gradients(stock: Any, optimizer: Any) -> None:
    """The fp32 gradients are left out: `copy_gradients` writes every one before it is read."""
    masters, optimizer.fp32_params = optimizer.fp32_params, []
    stock(optimizer)
    optimizer.fp32_params = masters
    optimizer._needs_sync = True


def copy_gradients(_stock: Any, optimizer: Any) -> None:
    if not optimizer._needs_sync:
        return
    halves, _, gradients = _copies(optimizer)
    found = [(gradient, half.grad) for half, gradient in zip(halves, gradients, strict=True) if half.grad is not None]
    if len(found) < len(halves):
        torch._foreach_zero_(gradients)
    _copy_all(found)
    optimizer._needs_sync = False


@torch.no_grad()
def copy_weights(_stock: Any, optimizer: Any) -> None:
    halves, values, _ = _copies(optimizer)
    _copy_all([(half, value) for half, value in zip(halves, values, strict=True) if half.requires_grad])


def by_name(model: nn.Module, optimizer: Any) -> dict[str, Tensor]:
    """The fp32 value of each trained weight, under all its names. It is empty for an optimiser that keeps none."""
    if not isinstance(optimizer, FP16Optimizer):
        return {}
    halves, values, _ = _copies(optimizer)
    found = {id(half): value.detach() for half, value in zip(halves, values, strict=True)}
    return {name: found[id(one)] for name, one in model.named_parameters(remove_duplicate=False) if id(one) in found}


def _copy_all(pairs: list[tuple[Tensor, Tensor]]) -> None:
    """Copies the second tensor of each pair into the first."""
    if pairs:
        torch._foreach_copy_([pair[0] for pair in pairs], [pair[1] for pair in pairs])


def _copies(optimizer: Any) -> Copies:
    if not hasattr(optimizer, "_copies"):
        masters = optimizer.fp32_params
        if optimizer.has_flat_params:
            groups = _by_device(optimizer.fp16_params).items()
            optimizer._copies = Copies(
                [half for _, group in groups for half in group],
                [view for device, group in groups for view in _views(masters[device].detach(), group)],
                [view for device, group in groups for view in _views(masters[device].grad, group)],
            )
        else:
            optimizer._copies = Copies(optimizer.fp16_params, masters, [master.grad for master in masters])
    return optimizer._copies


def _by_device(params: list[Tensor]) -> dict[int | None, list[Tensor]]:
    groups: dict[int | None, list[Tensor]] = {}
    for one in params:
        groups.setdefault(one.device.index, []).append(one)
    return groups


def _views(flat: Tensor, like: list[Tensor]) -> list[Tensor]:
    return [part.view_as(one) for part, one in zip(flat.split([one.numel() for one in like]), like, strict=True)]
