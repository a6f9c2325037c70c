"""The two ways to start Admin's shortcut weights (Liu et al. 2020)."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor

from .residual import AdminResidual


def analytic_omega(sublayers: int) -> float:
    """The authors' estimate for a stack of that many sublayers, which needs no data."""
    return math.sqrt((sublayers + 1) / math.log(sublayers + 1) - 1)


@contextmanager
def profiling(stack: Sequence[AdminResidual], real: Tensor) -> Iterator[None]:
    """Watches one pass through a stack whose omegas are 1, then sets `omega_i = sqrt(sum_(j<i) Var f_j)`.

    The stack's input counts as `f_0`, and the first omega stays 1, as in the authors' code.
    `real` [batch, length] marks the tokens that are not padding.
    """
    variances: list[Tensor] = []

    def record(_rule: AdminResidual, inputs: tuple[Tensor, Tensor]) -> None:
        stream, branch = inputs
        if not variances:
            variances.append(_variance(stream, real))
        variances.append(_variance(branch, real))

    hooks = [rule.register_forward_pre_hook(record) for rule in stack]
    try:
        yield
    finally:
        for hook in hooks:
            hook.remove()
    for rule, omega in zip(stack[1:], torch.stack(variances).cumsum(dim=0).sqrt()[1:-1], strict=True):
        rule.omega_start.copy_(omega)


def _variance(x: Tensor, real: Tensor) -> Tensor:
    """Over every channel of the real tokens of `x` [batch, length, width]."""
    share = real / real.sum()
    mean = (x.float().mean(dim=-1) * share).sum()
    return ((x.float() - mean).square().mean(dim=-1) * share).sum()
