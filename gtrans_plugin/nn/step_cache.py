"""A decoder without attention keeps this cache between steps. Its size does not grow with the prefix."""

from collections import deque

import torch
from torch import Tensor, nn


class StepCache:
    """Holds the recurrent states and the convolutions' last inputs, with one row for each beam of each sentence.

    States are reordered with the beams. The inputs stay where they were written, and `lineage[n]` says which row
    each beam was n + 1 steps ago.
    """

    def __init__(self) -> None:
        self.steps = 0
        self.states: dict[nn.Module, Tensor] = {}  # [rows, ...]
        self.inputs: dict[nn.Module, deque[Tensor]] = {}  # [rows then, width], the latest first
        self.lineage: Tensor | None = None  # [steps remembered, rows]

    def look_back(self, owner: nn.Module, x: Tensor, distances: range) -> list[Tensor]:
        """Stores the input `x` [rows, width] of a layer, and gives its inputs `distances` steps ago, or zeros."""
        kept = self.inputs.setdefault(owner, deque(maxlen=max(distances, default=0)))
        earlier = [
            kept[distance - 1].index_select(0, self.lineage[distance - 1])
            if self.lineage is not None and distance <= len(kept)
            else torch.zeros_like(x)
            for distance in distances
        ]
        kept.appendleft(x)
        return earlier

    def end_step(self, tokens: Tensor) -> None:
        self.steps += 1
        if remembered := max(map(len, self.inputs.values()), default=0):
            own = torch.arange(tokens.numel(), device=tokens.device).unsqueeze(0)
            self.lineage = own if self.lineage is None else torch.cat([own, self.lineage[: remembered - 1]])

    def select(self, rows: Tensor) -> None:
        """Keeps the given rows, in that order; a row may repeat."""
        self.states = {owner: state.index_select(0, rows) for owner, state in self.states.items()}
        if self.lineage is not None:
            self.lineage = self.lineage.index_select(1, rows)
