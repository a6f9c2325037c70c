"""This file has what happens to the heads between their projection and the attention: rotating, mixing, normalising.

Each step has its plain formula, and a gradient written by hand that takes fewer operators and passes than autograd's.
A compiler gets the plain formula, and fuses it by itself.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .positions import rotate


def rotate_and_mix(
    parts: Tensor, rotation: Tensor | None, first_values: Tensor | None, share: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Splits [batch, length, 3, heads, head_width] into the queries with the keys, rotated, and the values.

    The values [batch, length, heads, head_width] are mixed with a scalar `share` of `first_values`, if there is one.
    """
    if rotation is not None and parts.requires_grad and not torch.compiler.is_compiling():
        return _RotateAndMix.apply(parts, rotation, first_values, share)
    return _rotate_and_mix(parts, rotation, first_values, share)


def _rotate_and_mix(
    parts: Tensor, rotation: Tensor | None, first_values: Tensor | None, share: Tensor | None
) -> tuple[Tensor, Tensor]:
    queries_and_keys, values = parts.split([2, 1], dim=2)
    values = values.squeeze(2)
    if share is not None:
        assert first_values is not None
        values = torch.lerp(values, first_values, share.to(values.dtype))
    return queries_and_keys if rotation is None else rotate(queries_and_keys, rotation), values


class _RotateAndMix(torch.autograd.Function):
    """Writes the three parts' gradients side by side, where the projection's gradient reads them."""

    @staticmethod
    def forward(
        ctx: Any, parts: Tensor, rotation: Tensor, first_values: Tensor | None, share: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        gap = None
        if share is not None:
            assert first_values is not None
            gap = first_values - parts[:, :, 2]
        ctx.save_for_backward(rotation, gap, share)
        return _rotate_and_mix(parts, rotation, first_values, share)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, rotated_grad: Tensor, values_grad: Tensor) -> tuple[Tensor | None, ...]:
        rotation, gap, share = ctx.saved_tensors
        batch, length, *head_shape = values_grad.shape
        grad = values_grad.new_empty(batch, length, 3, *head_shape)
        rotate(rotated_grad, rotation.transpose(-3, -2), out=grad[:, :, :2])
        if share is None:
            grad[:, :, 2] = values_grad
            return grad, None, None, None
        values_grad = values_grad.contiguous()
        first_grad = values_grad * share
        torch.sub(values_grad, first_grad, out=grad[:, :, 2])
        return grad, None, first_grad, torch.dot(values_grad.flatten(), gap.flatten())


def rms_norm(x: Tensor, epsilon: float) -> Tensor:
    """Scales the last axis to a root mean square of 1, with no learned gain."""
    if x.is_cpu and x.requires_grad and not torch.compiler.is_compiling():
        return _RMSNorm.apply(x, epsilon)
    return F.rms_norm(x, x.shape[-1:], eps=epsilon).to(x.dtype)


class _RMSNorm(torch.autograd.Function):
    """Computes the gradient in one formula. On a CPU, torch differentiates each step apart, and in fp32."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, epsilon: float) -> Tensor:
        precise = torch.promote_types(x.dtype, torch.float32)
        length = torch.linalg.vector_norm(x, dim=-1, keepdim=True, dtype=precise)
        scale = length.square_().div_(x.size(-1)).add_(epsilon).rsqrt_().to(x.dtype)
        y = x * scale
        ctx.save_for_backward(y, scale)
        return y

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        y, scale = ctx.saved_tensors
        along = (grad * y).sum(dim=-1, keepdim=True)
        return torch.addcmul(grad, y, along, value=-1 / y.size(-1)).mul_(scale), None
