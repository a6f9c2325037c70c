"""This file has a dropout that is cheap on a CPU too."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_LEVELS = 2**16


class Dropout(nn.Module):
    """Drops units in training. With `always` set, it does so at inference too (fairseq's `--retain-dropout`)."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.always = False

    @property
    def active_rate(self) -> float:
        return self.rate if self.training or self.always else 0.0

    def forward(self, x: Tensor) -> Tensor:
        rate = self.active_rate
        if rate == 0:
            return x
        return x * _scaled_mask(x, rate) if x.is_cpu else F.dropout(x, rate)

    def extra_repr(self) -> str:
        return str(self.rate)


def _scaled_mask(x: Tensor, rate: float) -> Tensor:
    """Cuts four decisions from each 64-bit draw: drawing is most of the cost of torch's CPU dropout."""
    dropped = min(round(rate * _LEVELS), _LEVELS - 1)
    draws = x.new_empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    levels = draws.view(torch.int16)[: x.numel()].view(x.shape)
    kept = levels.to(torch.float32).ge_(dropped - _LEVELS // 2)
    return kept.mul_(_LEVELS / (_LEVELS - dropped)).to(x.dtype)
