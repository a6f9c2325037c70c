"""This file has a dropout that is cheap on a CPU too."""

from functools import cache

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
        if not x.is_cpu:
            return F.dropout(x, rate)
        return x * (_opaque_mask(x.detach(), rate) if torch.compiler.is_compiling() else _scaled_mask(x, rate))

    def extra_repr(self) -> str:
        return str(self.rate)


def _scaled_mask(x: Tensor, rate: float) -> Tensor:
    """Cuts four decisions from each 64-bit draw: drawing is most of the cost of torch's CPU dropout."""
    dropped = min(round(rate * _LEVELS), _LEVELS - 1)
    draws = x.new_empty((x.numel() + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
    levels = draws.view(torch.int16)[: x.numel()].view(x.shape)
    scale, lowest_kept = _LEVELS / (_LEVELS - dropped), dropped - _LEVELS // 2
    if x.element_size() == 2 and dropped:  # 0 or 1 times the scale's bits is the mask, with no slow conversion
        kept = levels.clamp_(lowest_kept - 1, lowest_kept).sub_(lowest_kept - 1)
        return kept.mul_(_bits(scale, x.dtype)).view(x.dtype)
    return levels.to(torch.float32).ge_(lowest_kept).mul_(scale).to(x.dtype)


@cache
def _bits(number: float, dtype: torch.dtype) -> int:
    return int(torch.tensor(number, dtype=dtype, device="cpu").view(torch.int16))


# A compiled layer calls it as it is, and so drops the same units. A compiler's own draws are far slower on a CPU.
_opaque_mask = torch.library.custom_op(
    "gtrans::dropout_mask", _scaled_mask, mutates_args=(), tags=(torch.Tag.nondeterministic_seeded,)
)
_opaque_mask.register_fake(lambda x, rate: x.new_empty(x.shape))
