"""This file computes a dilated convolution over positions as matrix products, with the channels last."""

from collections.abc import Iterator
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .alterations import is_unaltered
from .step_cache import StepCache


class DilatedConv(nn.Module):
    """A causal convolution reads its own position and earlier ones. A centred one reads equally far to each side."""

    def __init__(self, width: int, out_width: int, kernel: int, dilation: int, causal: bool) -> None:
        super().__init__()
        self.dilation = dilation
        self.reach = (kernel - 1) * dilation
        self.before = self.reach if causal else self.reach // 2
        self.taps = nn.Linear(kernel * width, out_width)  # its inputs are the taps, the earliest first

    def forward(self, x: Tensor, past: StepCache | None = None, time_first: bool = False) -> Tensor:
        """Turns [batch, length, width] into [batch, length, out_width]. With a past, `x` is one step's beams.

        With `time_first`, both have the length first, which is faster: no tap is copied, and no padding multiplied.
        """
        if self.reach == 0:
            return self.taps(x)
        if past is not None:
            rows = x.flatten(0, 1)
            taps = [*past.look_back(self, rows, range(self.reach, 0, -self.dilation)), rows]
            return self.taps(torch.cat(taps, dim=1).unflatten(0, x.shape[:2]))
        shifts = range(self.before, self.before - self.reach - 1, -self.dilation)
        if time_first and not (is_unaltered(self.taps, nn.Linear) and self.taps.bias is not None):
            return self._joined_taps(x.transpose(0, 1), shifts).transpose(0, 1)
        if time_first:
            device = x.device.type
            is_autocast = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
            dtype = torch.get_autocast_dtype(device) if is_autocast else x.dtype
            return _ShiftedProducts.apply(*(part.to(dtype) for part in (x, self.taps.weight, self.taps.bias)), shifts)
        return self._joined_taps(x, shifts)

    def _joined_taps(self, x: Tensor, shifts: range) -> Tensor:
        return self.taps(torch.cat([_delayed(x, shift) for shift in shifts], dim=2))

    def extra_repr(self) -> str:
        return f"dilation={self.dilation}, before={self.before}"


def _delayed(x: Tensor, steps: int) -> Tensor:
    """Moves [batch, length, width] to the right by `steps`, or to the left if negative, and fills in zeros."""
    if abs(steps) >= x.size(1):
        return torch.zeros_like(x)
    return F.pad(x, (0, 0, steps, -steps)) if steps else x


class _ShiftedProducts(torch.autograd.Function):
    """Convolves [length, batch, width], in which a tap's inputs and its outputs are each one run of rows."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, shifts: range) -> Tensor:
        rows, taps = x.flatten(0, 1), weight.chunk(len(shifts), dim=1)
        ctx.save_for_backward(rows, weight)
        ctx.shifts = shifts
        output = x.new_empty(*x.shape[:2], len(bias))
        sums = torch.addmm(bias, rows, taps[shifts.index(0)].T, out=output.flatten(0, 1))
        for shift, tap, (read, written) in zip(shifts, taps, _rows_of_taps(x, shifts), strict=True):
            if shift:
                sums[written].addmm_(rows[read], tap.T)
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        (rows, weight), shifts = ctx.saved_tensors, ctx.shifts
        by_row, taps = grad.flatten(0, 1), weight.chunk(len(shifts), dim=1)
        rows_grad, taps_grad = by_row @ taps[shifts.index(0)], []
        for shift, tap, (read, written) in zip(shifts, taps, _rows_of_taps(grad, shifts), strict=True):
            taps_grad.append(by_row[written].T @ rows[read])
            if shift:
                rows_grad[read].addmm_(by_row[written], tap)
        return rows_grad.unflatten(0, grad.shape[:2]), torch.cat(taps_grad, dim=1), by_row.sum(dim=0), None


def _rows_of_taps(x: Tensor, shifts: range) -> Iterator[tuple[slice, slice]]:
    """Gives the rows of the flattened [length, batch, ...] that each tap reads and writes, which may be none."""
    length, batch = x.shape[:2]
    for shift in shifts:
        count = max(length - abs(shift), 0) * batch
        first, last = slice(count), slice(length * batch - count, None)
        yield (first, last) if shift > 0 else (last, first)
