"""This file has ByteNet's stacks (Kalchbrenner et al. 2016), and our n-gram embeddings for it.

Each stack maps a stream [batch, length, 2d] to the same shape. An encoder's takes `live` [batch, length, 1], which is
true within each sentence's own columns. A decoder's may take a `past`, and the stream is then one step's beams.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .convolution import DilatedConv
from .dropout import Dropout
from .positions import reverse_within
from .step_cache import StepCache

# Stored n-gram tables depend on both. Their product stays far within 64 bits.
_MULTIPLIER, _PRIME = 1_000_003, 2**31 - 1


def dilations(layers: int, largest: int) -> list[int]:
    """Gives each layer's dilation: 1, 2, 4 and so on up to `largest`, over and over."""
    return [2 ** (layer % largest.bit_length()) for layer in range(layers)]


class MultiplicativeUnit(nn.Module):
    """Computes `g1 * tanh(g2 * h + g3 * u)`, with the four convolutions as one."""

    def __init__(self, width: int, kernel: int, dilation: int, causal: bool) -> None:
        super().__init__()
        self.conv = DilatedConv(width, 4 * width, kernel, dilation, causal)

    def forward(self, h: Tensor, past: StepCache | None = None, time_first: bool = False) -> Tensor:
        gates, update = self.conv(h, past, time_first).split(3 * h.size(2), dim=2)
        first, second, third = gates.sigmoid().chunk(3, dim=2)
        return first * torch.addcmul(second * h, third, update.tanh()).tanh()


class Block(nn.Module):
    """A residual block narrows the stream to d channels, applies a dilated convolution, and widens it to 2d again."""

    def __init__(self, kind: str, inner: int, kernel: int, dilation: int, causal: bool, dropout: float) -> None:
        super().__init__()
        self.down = nn.Sequential(
            nn.LayerNorm(2 * inner), nn.ReLU(True), nn.Linear(2 * inner, inner), nn.LayerNorm(inner), nn.ReLU(True)
        )
        self.dilated: nn.Module
        after: list[nn.Module]
        if kind == "relu":
            self.dilated = DilatedConv(inner, inner, kernel, dilation, causal)
            after = [nn.LayerNorm(inner), nn.ReLU(True)]
        else:
            self.dilated = MultiplicativeUnit(inner, kernel, dilation, causal)
            after = [MultiplicativeUnit(inner, 1, 1, causal)]
        self.up = nn.Sequential(*after, nn.Linear(inner, 2 * inner), Dropout(dropout))

    def forward(self, x: Tensor, live: Tensor | None, past: StepCache | None, time_first: bool = False) -> Tensor:
        h = self.down(x)
        return x + self.up(self.dilated(h if live is None else h * live, past, time_first))


class ConvStack(nn.Module):
    """Runs blocks in turn. Whole sentences go through them with the time axis first, which is faster."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(blocks)

    def forward(self, x: Tensor, live: Tensor | None = None, past: StepCache | None = None) -> Tensor:
        time_first = past is None
        if time_first:
            x = x.transpose(0, 1).contiguous()
            live = None if live is None else live.transpose(0, 1)
        for block in self.blocks:
            x = block(x, live, past, time_first)
        return x.transpose(0, 1).contiguous() if time_first else x


class LSTM(nn.LSTM):
    """This is one batch-first LSTM layer that also works under a CPU's autocast."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__(width, hidden, batch_first=True)

    def forward(self, x: Tensor, state: Any = None) -> Any:  # type: ignore[override]
        # torch picks its CPU kernel by the input's type, and autocast then hands it one that it may lack.
        if x.is_cpu and torch.is_autocast_enabled("cpu"):
            x = x.to(torch.get_autocast_dtype("cpu"))
        return super().forward(x, state)


class CausalLSTMStack(nn.Module):
    """The recurrent ByteNets decode with these LSTM layers, each inside a residual."""

    def __init__(self, inner: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.layers = nn.ModuleList(LSTM(2 * inner, 2 * inner) for _ in range(layers))
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, past: StepCache | None = None) -> Tensor:
        for layer in self.layers:
            x = x + self.dropout(layer(x)[0] if past is None else _lstm_step(layer, x, past))
        return x


def _lstm_step(layer: nn.Module, x: Tensor, past: StepCache) -> Tensor:
    state = past.states.get(layer)  # [rows, 2, width]
    start = None if state is None else state.transpose(0, 1).contiguous().chunk(2)
    output, end = layer(x.reshape(-1, 1, x.size(2)), start)
    past.states[layer] = torch.cat(end).transpose(0, 1)
    return output.view_as(x)


class BidirectionalLSTMStack(nn.Module):
    """The fully recurrent ByteNet encodes with these layers. Each reads both ways, with d channels for each way."""

    def __init__(self, inner: int, layers: int, dropout: float) -> None:
        super().__init__()
        self.forwards = nn.ModuleList(LSTM(2 * inner, inner) for _ in range(layers))
        self.backwards = nn.ModuleList(LSTM(2 * inner, inner) for _ in range(layers))
        self.dropout = Dropout(dropout)

    def forward(self, x: Tensor, live: Tensor) -> Tensor:
        lengths = live.sum(dim=(1, 2))  # packing the sequences instead would need them on the host
        for forwards, backwards in zip(self.forwards, self.backwards, strict=True):
            from_the_end = reverse_within(backwards(reverse_within(x, lengths))[0], lengths)
            x = x + self.dropout(torch.cat([forwards(x)[0], from_the_end], dim=2))
        return x


class NGramEmbedding(nn.Module):
    """Embeds the n-grams that end at each token, so that a character model can look its words up.

    The result is the mean of a hashed table's rows for the 2-gram to the `order`-gram. Before the start of the
    sentence, every token is 0.
    """

    def __init__(self, order: int, rows: int, width: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.order = order
        self.table = nn.Embedding(rows, width)
        nn.init.zeros_(self.table.weight)  # so that an n-gram which training never met adds no noise
        self.dropout = Dropout(dropout)

    def forward(self, tokens: Tensor, past: StepCache | None = None) -> Tensor:
        """Turns tokens [batch, length] into [batch, length, width]. With a past, they are [sentences, beams]."""
        distances = range(1, self.order)
        if past is None:
            earlier = [F.pad(tokens, (distance, 0))[:, : tokens.size(1)] for distance in distances]
        else:
            kept = tokens.reshape(-1, 1).clone()  # fairseq's search reorders its tokens in place
            earlier = [one.view(tokens.shape) for one in past.look_back(self, kept, distances)]
        hashes = [tokens + 1]
        for before in earlier:
            hashes.append((hashes[-1] * _MULTIPLIER + before + 1) % _PRIME)
        rows = self.table(torch.stack(hashes[1:]) % self.table.num_embeddings)
        if self.dropout.active_rate:  # whole rows: any part of one would still name its n-gram
            rows = rows * self.dropout(torch.ones_like(rows[..., :1]))
        return rows.mean(dim=0)

    def extra_repr(self) -> str:
        return f"order={self.order}"
