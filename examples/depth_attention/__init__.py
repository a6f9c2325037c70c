"""A worked example of a plugin: a fusion in which each word chooses the layers that it is read from.

GTrans learns one weight for each layer, the same for every word. Here a learned query attends over a word's own
states, from its embedding up to the top layer. docs/extend.md takes this file from the idea to a result.

    gtrans contract --user-dir examples/depth_attention -- --arch gtrans_v2_tiny --encoder-group-type depth_attention
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gtrans_plugin import Fusion, Place, register_part

TOP_LAYER_START = 2.0  # before the softmax, so that a new model is close to a plain Transformer


@register_part("depth_attention")
class DepthAttention(Fusion):
    """Computes `sum_l softmax_l(q . LN(h_l) / sqrt(width) + b_l) * h_l` at each position."""

    def __init__(self, place: Place) -> None:
        super().__init__(place)
        self.query = nn.Parameter(torch.zeros(place.width))
        self.prior = nn.Parameter(torch.tensor([0.0] * place.layers + [TOP_LAYER_START]))

    def fuse(self, states: Tensor) -> Tensor:
        """Turns [1 + layers, batch, length, width] into [batch, length, width]."""
        width = self.place.width
        scores = F.layer_norm(states, [width]) @ self.query * width**-0.5 + self.prior[:, None, None]
        shares = scores.float().softmax(dim=0).to(states.dtype)
        return (shares.unsqueeze(3) * states).sum(dim=0)

    def layer_weights(self) -> dict[int, float]:
        """Gives `gtrans inspect` each layer's share before a word has its say. Layer 0 is the embedding."""
        return dict(enumerate(self.prior.softmax(dim=0).tolist()))
