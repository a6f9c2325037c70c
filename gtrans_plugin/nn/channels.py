"""The fusion of `gtrans_v2_tiny`: a learned sum of a stack's input and its layers, channel by channel."""

from collections.abc import Callable, Iterable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .fusion import LayerFusion, layer_groups

WORD_SHARE_START = -1.0  # before the sigmoid


class ChannelFusion(LayerFusion):
    """`w_0 * h_0 + sum_m w_m * h_m` over each group's last layer. It starts as the top layer alone.

    A weight may be negative, which a gate cannot: a decoder learns to take its input out of its prediction.
    """

    def __init__(self, layers: int, size: int, width: int) -> None:
        super().__init__([[group[-1] for group in layer_groups(layers, size)]], gated=False)
        # The axis of 1 keeps Muon from taking it for a matrix.
        self.weights = nn.Parameter(torch.cat([torch.zeros(len(self.group_of), 1, width), torch.ones(1, 1, width)]))

    @property
    def is_gated(self) -> bool:
        return True

    def layer_weights(self) -> dict[int, float]:
        """The mean over the channels. Layer 0 is the stack's input."""
        numbers = [0, *(layer + 1 for layer in self.group_of)]
        return dict(zip(numbers, self.weights.float().mean(dim=(1, 2)).tolist(), strict=True))

    def forward(
        self, outputs: Iterable[Tensor], norm: Callable[[Tensor], Tensor] | None = None, embedded: Tensor | None = None
    ) -> Tensor:
        """The layers' outputs and their input, each [batch, length, width] -> [1, batch, length, width]

        `norm` is applied to the sum.
        """
        assert embedded is not None
        weights = iter(self.weights.unbind())
        total = embedded * next(weights)
        for layer, output in enumerate(outputs):
            if layer in self.group_of:
                total = torch.addcmul(total, output, next(weights))
        return (total if norm is None else norm(total)).unsqueeze(0)


class WordShortcut(nn.Module):
    """Mixes each source word's own embedding into the encoder's result, by a learned share of each channel."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gates = nn.Parameter(torch.zeros(width))

    @property
    def share(self) -> Tensor:
        """[width]"""
        return (self.gates + WORD_SHARE_START).sigmoid()

    def forward(self, memory: Tensor, words: Tensor) -> Tensor:
        """Two of [batch, length, width] -> the same shape"""
        memory, words = (F.layer_norm(x, x.shape[-1:]) for x in (memory, words))
        return torch.lerp(memory, words.to(memory.dtype), self.share.to(memory.dtype))
