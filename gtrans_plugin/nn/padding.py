"""Moves padding to the right, for models that count positions from a sentence's start."""

import torch
from torch import Tensor


def leading_padding(tokens: Tensor, pad: int) -> Tensor:
    """[batch, length] -> how many pads come before each row's first token [batch]"""
    return ((tokens != pad).cumsum(dim=1) == 0).sum(dim=1)


def roll_left(x: Tensor, steps: Tensor) -> Tensor:
    """Rotates each row of [batch, length, ...] by its own number of `steps` [batch]."""
    return _take(x, torch.arange(x.size(1), device=x.device) + steps[:, None])


def reverse_within(x: Tensor, lengths: Tensor) -> Tensor:
    """Reverses the first `lengths` [batch] positions of [batch, length, ...]. It is its own inverse."""
    return _take(x, lengths[:, None] - 1 - torch.arange(x.size(1), device=x.device))


def _take(x: Tensor, positions: Tensor) -> Tensor:
    batch, length = positions.shape
    rows = positions % length + length * torch.arange(batch, device=x.device)[:, None]
    return x.flatten(0, 1).index_select(0, rows.flatten()).view(x.shape)
