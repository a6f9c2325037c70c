"""This file has the rules that join a sublayer to the stream, and the two ways to start Admin's (Liu et al. 2020).

A layer calls `rule(x, sublayer(rule.enter(x)))`. Each rule is a LayerNorm, so its parameters have the names that they
have in fairseq.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from .heads import rms_norm

RMS_EPSILON = 1e-6


class RMSNorm(nn.LayerNorm):
    """Scales [..., width] to a root mean square of 1, and then by a gain. It neither centres nor shifts."""

    def __init__(self, width: int) -> None:
        super().__init__(width, eps=RMS_EPSILON, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return rms_norm(x, self.eps) * self.weight


class Residual(nn.LayerNorm):
    """Post-LN computes `LN(x + f(x))`. The other rules derive from it, and all take shapes [..., width]."""

    def enter(self, x: Tensor) -> Tensor:
        return x

    def normalise(self, x: Tensor) -> Tensor:
        return super().forward(x)

    def forward(self, x: Tensor, branch: Tensor) -> Tensor:  # type: ignore[override]
        return self.normalise(x + branch)


class PreNormResidual(Residual):
    """Pre-LN computes `x + f(LN(x))`."""

    def enter(self, x: Tensor) -> Tensor:
        return self.normalise(x)

    def forward(self, x: Tensor, branch: Tensor) -> Tensor:  # type: ignore[override]
        return x + branch


class RMSResidual(PreNormResidual, RMSNorm):  # type: ignore[misc]
    """T5 computes `x + f(RMSNorm(x))`."""


class AdminResidual(Residual):
    """Admin computes `LN(omega * x + f(x))`, with `omega = omega_start + omega_change`.

    Only the change is a parameter. The optimiser exists before the start is profiled, and under `--fp16`
    it would write its own stale copy over a profiled parameter.
    """

    omega_start: Tensor

    def __init__(self, width: int, trained: bool) -> None:
        super().__init__(width)
        self.register_buffer("omega_start", torch.ones(()))
        self.omega_change = nn.Parameter(torch.zeros(width)) if trained else None

    @property
    def omega(self) -> Tensor:
        """Gives the shortcut's weight [width], or a scalar when it is fixed."""
        return self.omega_start if self.omega_change is None else self.omega_start + self.omega_change

    def forward(self, x: Tensor, branch: Tensor) -> Tensor:  # type: ignore[override]
        return self.normalise(torch.addcmul(branch, x, self.omega))


class FirstAdminResidual(AdminResidual):
    """A stack's first sublayer computes `LN(x + f(x) / omega)`, which is Admin's rule but for LayerNorm's epsilon.

    No LayerNorm comes before it that omega could be folded into. As a fixed scalar, it folds into f.
    """

    def __init__(self, width: int) -> None:
        super().__init__(width, trained=False)

    def forward(self, x: Tensor, branch: Tensor) -> Tensor:  # type: ignore[override]
        return self.normalise(torch.addcdiv(x, branch, self.omega))


def analytic_omega(sublayers: int) -> float:
    """Gives the authors' estimate of omega for a stack of that many sublayers, which needs no data."""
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
    """Gives the variance over every channel of the real tokens of `x` [batch, length, width]."""
    share = real / real.sum()
    mean = (x.float().mean(dim=-1) * share).sum()
    return ((x.float() - mean).square().mean(dim=-1) * share).sum()
