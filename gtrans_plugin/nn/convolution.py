"""Dilated convolution over positions, as one matrix product with the channels last."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .step_cache import StepCache


class DilatedConv(nn.Module):
    """A causal one reads its own position and earlier ones; a centred one reads as far to each side."""

    def __init__(self, width: int, out_width: int, kernel: int, dilation: int, causal: bool) -> None:
        super().__init__()
        self.dilation = dilation
        self.reach = (kernel - 1) * dilation
        self.before = self.reach if causal else self.reach // 2
        self.taps = nn.Linear(kernel * width, out_width)  # its inputs are the taps, the earliest first

    def forward(self, x: Tensor, past: StepCache | None = None) -> Tensor:
        """[batch, length, width] -> [batch, length, out_width]. With a past, `x` is one step's beams."""
        if self.reach == 0:
            return self.taps(x)
        if past is not None:
            rows = x.flatten(0, 1)
            taps = [*past.look_back(self, rows, range(self.reach, 0, -self.dilation)), rows]
            return self.taps(torch.cat(taps, dim=1).unflatten(0, x.shape[:2]))
        shifts = range(self.before, self.before - self.reach - 1, -self.dilation)
        return self.taps(torch.cat([_delayed(x, shift) for shift in shifts], dim=2))

    def extra_repr(self) -> str:
        return f"dilation={self.dilation}, before={self.before}"


def _delayed(x: Tensor, steps: int) -> Tensor:
    """[batch, length, width] moved `steps` positions to the right, or left if negative, with zeros behind it."""
    if abs(steps) >= x.size(1):
        return torch.zeros_like(x)
    return F.pad(x, (0, 0, steps, -steps)) if steps else x
