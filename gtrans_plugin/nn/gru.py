"""This file has the gated units of Cho et al. (2014), and torch's as an alternative.

Products of the inputs are taken for all positions at once. Gates are in the order reset, update, candidate.
"""

import torch
from torch import Tensor, nn

from .step_cache import StepCache


class EncoderGRU(nn.Module):
    """Resets before the recurrent product, `n = tanh(W e + U (r * h))`, unlike `torch.nn.GRU`."""

    def __init__(self, embed: int, hidden: int) -> None:
        super().__init__()
        self.input = nn.Linear(embed, 3 * hidden)
        self.recurrent_gates = nn.Linear(hidden, 2 * hidden, bias=False)
        self.recurrent_candidate = nn.Linear(hidden, hidden, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        """Turns embeddings [batch, length, embed] into states [batch, length, hidden]."""
        inputs = self.input(x)
        h = inputs.new_zeros(len(x), inputs.size(2) // 3)
        states = []
        for step in inputs.unbind(1):
            gates, candidate = step.split(2 * h.size(1), dim=1)
            reset, update = (gates + self.recurrent_gates(h)).sigmoid_().chunk(2, dim=1)
            h = torch.lerp((candidate + self.recurrent_candidate(reset * h)).tanh_(), h, update)
            states.append(h)
        return torch.stack(states, dim=1)


class DecoderGRU(nn.Module):
    """Reads the summary `c` in both gates and in the candidate, `n = tanh(W e + r * (U h + C c))`."""

    def __init__(self, embed: int, hidden: int) -> None:
        super().__init__()
        self.input = nn.Linear(embed, 3 * hidden)
        self.recurrent = nn.Linear(hidden, 3 * hidden, bias=False)
        self.summary = nn.Linear(hidden, 3 * hidden, bias=False)

    def read(self, summary: Tensor) -> Tensor:
        """Turns the summary [batch, 1, hidden] into the term `C c` [batch, 1, 3 * hidden], which every step uses."""
        return self.summary(summary)

    def forward(self, x: Tensor, h: Tensor, summary_term: Tensor, past: StepCache | None) -> Tensor:
        """Gives the states after `h` [batch, 1, hidden] for `x` [batch, length, embed], or for one step's beams."""
        inputs = self.input(x)
        if past is not None:
            if self in past.states:
                h = past.states[self].unflatten(0, x.shape[:2])
            h = self.step(inputs, h, summary_term)
            past.states[self] = h.flatten(0, 1)
            return h
        states = []
        for step in inputs.split(1, dim=1):
            h = self.step(step, h, summary_term)
            states.append(h)
        return torch.cat(states, dim=1)

    def step(self, inputs: Tensor, h: Tensor, summary_term: Tensor) -> Tensor:
        input_gates, input_candidate = inputs.split(2 * h.size(2), dim=2)
        gates, candidate = self.recurrent(h).add_(summary_term).split(2 * h.size(2), dim=2)
        reset, update = (input_gates + gates).sigmoid_().chunk(2, dim=2)
        return torch.lerp(torch.addcmul(input_candidate, reset, candidate).tanh_().to(h.dtype), h, update)


class TorchEncoderGRU(nn.Module):
    """Uses `torch.nn.GRU`, `n = tanh(W e + r * (U h))`, which cuDNN runs in one call."""

    def __init__(self, embed: int, hidden: int) -> None:
        super().__init__()
        self.gru = nn.GRU(embed, hidden, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.gru(x)[0]


class TorchDecoderGRU(nn.Module):
    """Uses `torch.nn.GRU` with the summary beside each input, so that `n = tanh(W e + C c + r * (U h))`."""

    def __init__(self, embed: int, hidden: int) -> None:
        super().__init__()
        self.gru = nn.GRU(embed + hidden, hidden, batch_first=True)

    def read(self, summary: Tensor) -> Tensor:
        return summary

    def forward(self, x: Tensor, h: Tensor, summary_term: Tensor, past: StepCache | None) -> Tensor:
        x = torch.cat([x, summary_term.expand(-1, x.size(1), -1)], dim=2)
        if past is None:
            return self.gru(x, h.transpose(0, 1).to(x.dtype).contiguous())[0]
        h = past.states.get(self, h.flatten(0, 1))
        past.states[self] = self.gru(x.reshape(-1, 1, x.size(2)), h.unsqueeze(0).to(x.dtype).contiguous())[1][0]
        return past.states[self].unflatten(0, x.shape[:2])


def maxout(x: Tensor) -> Tensor:
    """Keeps the larger of each neighbouring pair, so [..., 2 * units] becomes [..., units]."""
    return torch.maximum(*x.unflatten(-1, (-1, 2)).unbind(-1))
