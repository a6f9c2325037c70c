"""This file has faster linear layers: several that run as one product, and read-only forms for inference."""

import copy
import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .alterations import altered_methods, is_unaltered

ModuleT = TypeVar("ModuleT", bound=nn.Module)


def can_join(parts: Sequence[nn.Linear]) -> bool:
    """Tells whether one product computes what these layers do."""
    return all(is_unaltered(part, nn.Linear) and (part.bias is None) == (parts[0].bias is None) for part in parts)


def joined_weights(parts: Sequence[nn.Linear]) -> tuple[Tensor, Tensor | None]:
    """Gives the matrix and the bias of one layer whose outputs are those of `parts`, side by side."""
    bias = None if parts[0].bias is None else torch.cat([part.bias for part in parts])
    return torch.cat([part.weight for part in parts]), bias


def joined_linear(x: Tensor, parts: Sequence[nn.Linear]) -> Tensor:
    """Gives the outputs of several layers side by side, from one product unless a layer has been altered."""
    if can_join(parts):
        return F.linear(x, *joined_weights(parts))
    return torch.cat([part(x) for part in parts], dim=-1)


class FrozenLinear(nn.Module):
    """This linear layer's weights no longer change, so they can be laid out once for speed."""

    # With few rows a large product waits on memory, and oneDNN's blocked layout reads twice as fast.
    FEW_ROWS = 64
    LARGE = 2**18

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        self.weight = weight.detach()
        self.bias = None if bias is None else bias.detach()
        self.worth_blocking = (
            weight.is_cpu
            and weight.dtype == torch.float32
            and weight.numel() >= self.LARGE
            and torch.backends.mkldnn.is_available()
        )

    @cached_property
    def blocked_weight(self) -> Tensor:
        return torch.ops.mkldnn._reorder_linear_weight(self.weight, self.FEW_ROWS)

    def forward(self, x: Tensor) -> Tensor:
        if self.worth_blocking and x.dtype == torch.float32 and x.numel() <= self.FEW_ROWS * x.size(-1):
            return torch.ops.mkldnn._linear_pointwise(x, self.blocked_weight, self.bias, "none", [], "")
        return F.linear(x, self.weight, self.bias)


class Int8Linear(FrozenLinear):
    """Uses torch's dynamic quantisation for CPUs: 8-bit weights, with a scale for each output."""

    @cached_property
    def packed_weight(self) -> Any:
        scales = self.weight.abs().amax(dim=1).clamp(min=1e-8) / 127
        zeros = torch.zeros_like(scales, dtype=torch.int64)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*deprecated")  # nothing that a user can act on
            weight = torch.quantize_per_channel(self.weight, scales.double(), zeros, 0, torch.qint8)
            return torch.ops.quantized.linear_prepack(weight, self.bias)

    def forward(self, x: Tensor) -> Tensor:
        # 7-bit inputs: 8 would overflow the 16-bit sums of processors without VNNI.
        return torch.ops.quantized.linear_dynamic(x, self.packed_weight, reduce_range=True)


class Freezing(nn.Module):
    """This module can work some things out once, when its weights no longer change."""

    def freeze(self, linear: type[FrozenLinear]) -> None:
        """Prepares a copy that `frozen` has made, before its parts are frozen."""
        raise NotImplementedError


@torch.no_grad()
def frozen(module: ModuleT, linear: type[FrozenLinear] = FrozenLinear) -> ModuleT:
    """Copies `module` for inference. The copy shares what it can, and is valid until the weights change."""
    is_altered = altered_methods(module)  # its code may expect its own linear layers as they are
    clone = copy.copy(module)
    clone._modules = dict(module._modules)
    if isinstance(clone, Freezing):
        clone.freeze(linear)
    for name, child in module._modules.items():
        if isinstance(child, nn.Linear) and is_unaltered(child, nn.Linear) and not is_altered:
            clone._modules[name] = linear(child.weight, child.bias)
        elif child is not None:
            clone._modules[name] = frozen(child, linear)
    return clone
