"""Softmax and normalisation over attention's short rows, on which torch's CPU kernels are several times too slow."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

VECTOR = 16  # floats in a processor's widest register
WORTH_PADDING = 1024  # scores


def softmax(scores: Tensor) -> Tensor:
    """Over the last axis. A row that does not fill a register would be taken one number at a time."""
    length = scores.size(-1)
    if not scores.is_cpu or length >= VECTOR or scores.numel() < WORTH_PADDING:
        return scores.softmax(dim=-1)
    return F.pad(scores, (0, VECTOR - length), value=-torch.inf).softmax(dim=-1)[..., :length]


def rms_norm(x: Tensor, epsilon: float) -> Tensor:
    """Over the last axis, with no gain."""
    if x.is_cpu and x.requires_grad:
        return _RMSNorm.apply(x, epsilon)
    return F.rms_norm(x, x.shape[-1:], eps=epsilon).to(x.dtype)


class _RMSNorm(torch.autograd.Function):
    """On a CPU, torch differentiates each step of the formula apart, and in fp32."""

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
