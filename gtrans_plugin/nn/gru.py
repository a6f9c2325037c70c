"""The gated units of Cho et al. (2014), and torch's in their place.

Products of the inputs are taken for all positions at once. Gates are in the order reset, update, candidate.
"""

import torch
from torch import Tensor, nn

from .step_cache import StepCache


class EncoderGRU(nn.Module):
    """`n = tanh(W e + U (r * h))`: the reset comes before the recurrent product, unlike in `torch.nn.GRU`."""

    def __init__(self, embed: int, hidden: int) -> None:
        super().__init__()
        self.input = nn.Linear(embed, 3 * hidden)
        self.recurrent_gates = nn.Linear(hidden, 2 * hidden, bias=False)
        self.recurrent_candidate = nn.Linear(hidden, hidden, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        """[batch, length, embed] -> each state [batch, length, hidden]"""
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
    """`n = tanh(W e + r * (U h + C c))`, and both gates get `C c` too."""

    def __init__(self, embed: int, hidden: int) -> None:
        super().__init__()
        self.input = nn.Linear(embed, 3 * hidden)
        self.recurrent = nn.Linear(hidden, 3 * hidden, bias=False)
        self.summary = nn.Linear(hidden, 3 * hidden, bias=False)

    def read(self, summary: Tensor) -> Tensor:
        """The summary's term `C c`, the same at every step: [batch, 1, hidden] -> [batch, 1, 3 * hidden]"""
        return self.summary(summary)

    def forward(self, x: Tensor, h: Tensor, given: Tensor, past: StepCache | None) -> Tensor:
        """[batch, length, embed] from `h` [batch, 1, hidden] -> each state. With a past, `x` is one step's beams."""
        inputs = self.input(x)
        if past is not None:
            if self in past.states:
                h = past.states[self].unflatten(0, x.shape[:2])
            h = self.step(inputs, h, given)
            past.states[self] = h.flatten(0, 1)
            return h
        states = []
        for step in inputs.split(1, dim=1):
            h = self.step(step, h, given)
            states.append(h)
        return torch.cat(states, dim=1)

    def step(self, inputs: Tensor, h: Tensor, given: Tensor) -> Tensor:
        input_gates, input_candidate = inputs.split(2 * h.size(2), dim=2)
        gates, candidate = self.recurrent(h).add_(given).split(2 * h.size(2), dim=2)
        reset, update = (input_gates + gates).sigmoid_().chunk(2, dim=2)
        return torch.lerp(torch.addcmul(input_candidate, reset, candidate).tanh_().to(h.dtype), h, update)


class TorchEncoderGRU(nn.Module):
    """`torch.nn.GRU`, which cuDNN runs in one call: `n = tanh(W e + r * (U h))`."""

    def __init__(self, embed: int, hidden: int) -> None:
        super().__init__()
        self.gru = nn.GRU(embed, hidden, batch_first=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.gru(x)[0]


class TorchDecoderGRU(nn.Module):
    """`torch.nn.GRU` with the summary beside each input, so outside the reset: `n = tanh(W e + C c + r * (U h))`."""

    def __init__(self, embed: int, hidden: int) -> None:
        super().__init__()
        self.gru = nn.GRU(embed + hidden, hidden, batch_first=True)

    def read(self, summary: Tensor) -> Tensor:
        return summary

    def forward(self, x: Tensor, h: Tensor, given: Tensor, past: StepCache | None) -> Tensor:
        x = torch.cat([x, given.expand(-1, x.size(1), -1)], dim=2)
        if past is None:
            return self.gru(x, h.transpose(0, 1).to(x.dtype).contiguous())[0]
        h = past.states.get(self, h.flatten(0, 1))
        past.states[self] = self.gru(x.reshape(-1, 1, x.size(2)), h.unsqueeze(0).to(x.dtype).contiguous())[1][0]
        return past.states[self].unflatten(0, x.shape[:2])


def maxout(x: Tensor) -> Tensor:
    """[..., 2 * units] -> the larger of each neighbouring pair [..., units]"""
    return torch.maximum(*x.unflatten(-1, (-1, 2)).unbind(-1))
