"""Rotary positions (Su et al. 2021, arXiv 2104.09864).

Queries and keys are turned by their positions, so that their products depend on how far apart they are.
"""

import torch
from torch import Tensor, nn

BASE = 100  # the paper's 10,000 would leave half of a narrow head almost still over one sentence


class Rotations(nn.Module):
    """Each position's rotation. Channels i and i + head_width / 2 of a head are one plane."""

    table: Tensor

    def __init__(self, size: int, head_width: int) -> None:
        super().__init__()
        frequencies = BASE ** -(torch.arange(0, head_width, 2) / head_width)
        angles = torch.outer(torch.arange(size), frequencies)
        table = torch.cat([angles.cos(), angles.cos(), -angles.sin(), angles.sin()], dim=1)
        self.register_buffer("table", table, persistent=False)

    def forward(self, positions: Tensor) -> Tensor:
        """[batch or 1, length or 1] -> cosines and signed sines [batch or 1, length or 1, 1, 1, 2 * head_width]"""
        return self.table[positions][:, :, None, None]


def rotate(x: Tensor, rotation: Tensor) -> Tensor:
    """[batch, length, parts, heads, head_width] and what `Rotations` gave -> the shape of `x`"""
    cosines, sines = rotation.to(x.dtype).chunk(2, dim=-1)
    return torch.addcmul(x * cosines, x.roll(x.size(-1) // 2, dims=-1), sines)
