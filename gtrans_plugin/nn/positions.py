"""A model learns where each token stands from sinusoids, rotations, biases of attention, or the order of columns."""

import math

import torch
from torch import Tensor, nn

ROTARY_BASE = 100  # the paper's 10,000 would leave half of a narrow head almost still over one sentence


def token_positions(tokens: Tensor, pad: int) -> Tensor:
    """Numbers the tokens [batch, length] as fairseq does: from `pad + 1` on, and `pad` for padding."""
    real = tokens != pad
    return real.cumsum(dim=1) * real + pad


class Sinusoids(nn.Module):
    """Holds fixed position vectors, with sines in the first half of the width and cosines in the second."""

    table: Tensor

    def __init__(self, size: int, width: int, pad: int) -> None:
        super().__init__()
        angles = self.angles(size, width // 2, pad)
        table = torch.cat([angles.sin().float(), angles.cos().float(), torch.zeros(size, width % 2)], dim=1)
        table[pad] = 0
        self.register_buffer("table", table, persistent=False)

    @staticmethod
    def angles(size: int, half: int, pad: int) -> Tensor:
        """Gives fairseq's angles [size, half]."""
        frequencies = torch.exp(torch.arange(half) * -(math.log(10_000) / max(half - 1, 1)))
        return torch.outer(torch.arange(size), frequencies)

    def forward(self, positions: Tensor) -> Tensor:
        """Turns positions [...] into vectors [..., width]."""
        return self.table[positions]


class MarianSinusoids(Sinusoids):
    """Marian numbers its tokens from 0, and its lowest frequency stays one step above fairseq's."""

    @staticmethod
    def angles(size: int, half: int, pad: int) -> Tensor:
        return torch.outer(torch.arange(size) - pad - 1, 10_000 ** -(torch.arange(half, dtype=torch.float64) / half))


class DistanceBias(nn.Embedding):
    """Holds what each head adds to its attention scores, by how far the key is from the query (Raffel et al. 2020).

    Near keys have a row each, and far ones share rows that widen logarithmically up to the distance `reach`.
    """

    rows: Tensor  # of each distance from -reach to reach

    def __init__(self, buckets: int, heads: int, reach: int, looks_ahead: bool) -> None:
        super().__init__(buckets, heads)
        self.reach = reach
        offsets = torch.arange(-reach, reach + 1)
        each_way = buckets // 2 if looks_ahead else buckets
        distances, exact = offsets.abs() if looks_ahead else (-offsets).clamp(min=0), each_way // 2
        widening = (distances.clamp(min=exact) / exact).log() / math.log(reach / exact) * (each_way - exact)
        rows = torch.where(distances < exact, distances, exact + widening.long()).clamp(max=each_way - 1)
        self.register_buffer("rows", rows + each_way * (offsets > 0) if looks_ahead else rows, persistent=False)

    def between(self, queries: Tensor, keys: Tensor) -> Tensor:
        """Turns positions [batch, queries] and [batch, keys] into biases [batch, heads, queries, keys]."""
        offsets = (keys[:, None] - queries[:, :, None]).clamp(-self.reach, self.reach)
        return self(self.rows[offsets + self.reach]).permute(0, 3, 1, 2).contiguous()


class Rotations(nn.Module):
    """Holds each position's rotation of queries and keys (Su et al. 2021, arXiv 2104.09864).

    Their products then depend on how far apart they are. Channels i and i + head_width / 2 of a head are one plane.
    """

    table: Tensor

    def __init__(self, size: int, head_width: int) -> None:
        super().__init__()
        frequencies = ROTARY_BASE ** -(torch.arange(0, head_width, 2) / head_width)
        angles = torch.outer(torch.arange(size), frequencies)
        table = torch.stack([angles.cos(), -angles.sin(), angles.sin(), angles.cos()], dim=1)
        self.register_buffer("table", table.unflatten(1, (2, 2)), persistent=False)

    def forward(self, positions: Tensor) -> Tensor:
        """Gives each plane's matrix at the positions, as [batch or 1, length or 1, 1, 1, 2, 2, head_width / 2]."""
        return self.table[positions][:, :, None, None]


def rotate(x: Tensor, rotation: Tensor, out: Tensor | None = None) -> Tensor:
    """Rotates `x` [batch, length, parts, heads, head_width] by what `Rotations` gave, or back by its transpose."""
    of_first, of_second = rotation.to(x.dtype).unbind(-2)
    if x.is_cpu and x.element_size() == 2 and not torch.compiler.is_compiling():
        # Half a head in half precision does not fill a CPU's registers, and would take five times as long.
        cosines = torch.cat([of_first[..., 0, :], of_second[..., 1, :]], dim=-1)
        sines = torch.cat([of_second[..., 0, :], of_first[..., 1, :]], dim=-1)
        return torch.addcmul(x * cosines, x.roll(x.size(-1) // 2, dims=-1), sines, out=out)
    first, second = x.unflatten(-1, (2, -1)).chunk(2, dim=-2)
    halves = None if out is None else out.unflatten(-1, (2, -1))
    return torch.addcmul(first * of_first, second, of_second, out=halves).flatten(-2)


def leading_padding(tokens: Tensor, pad: int) -> Tensor:
    """Counts the pads [batch] that come before each row's first token in `tokens` [batch, length]."""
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
