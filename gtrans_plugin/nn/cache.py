"""What a Transformer decoder remembers between steps."""

from dataclasses import dataclass, field

import torch
from torch import Tensor


class KeyValueCache:
    """The keys and values that one self-attention has seen, in a buffer that doubles when it is full."""

    def __init__(self, reserve: int) -> None:
        self.reserve = reserve
        self.length = 0
        self.buffer = torch.empty(0)  # [2, batch, heads, capacity, head_width] once used

    def extend(self, keys_values: Tensor) -> Tensor:
        """[2, batch, heads, new, head_width] -> [2, batch, heads, all, head_width]"""
        start, end = self.length, self.length + keys_values.size(3)
        if start == 0 or end > self.buffer.size(3):
            _, batch, heads, _, head_width = keys_values.shape
            larger = keys_values.new_empty(2, batch, heads, max(2 * end, self.reserve), head_width)
            if start:
                larger[:, :, :, :start] = self.filled
            self.buffer = larger
        self.buffer[:, :, :, start:end] = keys_values
        self.length = end
        return self.filled

    @property
    def filled(self) -> Tensor:
        return self.buffer[:, :, :, : self.length]


@dataclass
class LayerCache:
    """One decoder layer's history, and its cross-attention's keys and values."""

    memory: Tensor  # [2, batch, heads, source_length, head_width]
    history: KeyValueCache = field(default_factory=lambda: KeyValueCache(reserve=0))

    def select(self, rows: Tensor) -> None:
        """Keeps the given rows of the batch, in that order; a row may repeat."""
        self.memory = self.memory.index_select(1, rows)
        self.history.buffer = self.history.buffer.index_select(1, rows)

    def shrink(self, size: int, holes: Tensor, movers: Tensor) -> None:
        """Copies rows `movers` over rows `holes` and keeps the first `size`. No other row is touched."""
        for tensor in (self.memory, self.history.filled):
            tensor[:, holes] = tensor[:, movers]
        self.memory = self.memory[:, :size]
        self.history.buffer = self.history.buffer[:, :size]
