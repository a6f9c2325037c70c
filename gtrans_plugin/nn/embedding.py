"""Token and position embeddings, initialised and numbered as fairseq's are."""

import math

import torch
from torch import Tensor, nn


def embedding_table(size: int, width: int, pad: int) -> nn.Embedding:
    table = nn.Embedding(size, width, padding_idx=pad)
    nn.init.normal_(table.weight, std=width**-0.5)
    nn.init.zeros_(table.weight[pad])
    return table


class Sinusoids(nn.Module):
    """Fixed position vectors: sines in the first half of the width, cosines in the second."""

    table: Tensor

    def __init__(self, size: int, width: int, pad: int) -> None:
        super().__init__()
        half = width // 2
        frequencies = torch.exp(torch.arange(half) * -(math.log(10_000) / max(half - 1, 1)))
        angles = torch.outer(torch.arange(size), frequencies)
        table = torch.cat([angles.sin(), angles.cos(), torch.zeros(size, width % 2)], dim=1)
        table[pad] = 0
        self.register_buffer("table", table, persistent=False)

    def forward(self, positions: Tensor) -> Tensor:
        """[...] -> [..., width]"""
        return self.table[positions]


def token_positions(tokens: Tensor, pad: int) -> Tensor:
    """[batch, length] -> the same shape: real tokens count from `pad + 1`, and padding gets `pad`."""
    real = tokens != pad
    return real.cumsum(dim=1) * real + pad
