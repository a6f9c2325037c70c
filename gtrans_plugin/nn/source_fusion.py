"""Source-word fusion adds the source's embeddings to the decoder's features (after Nguyen and Chiang 2018).

One more attention head looks from a feature `h` over the encoder's result, with weights `a_j`. The output layer then
reads `h + sigmoid(w . h - 1) * sum_j a_j v_j`, where `v_j` is source token j's normalised embedding. The output layer
is that same table, so this raises the logits of the source's own subwords.
"""

import torch
from torch import Tensor, nn

from .attention import softmax
from .products import batched_product

HEAD_WIDTH = 64
GATE_START = -1.0  # before the sigmoid


class SourceWords(nn.Module):
    """This is the encoder's half, which runs once for each sentence.

    If it is `lexical`, a value is `v + W v`, so that the head can also bring a word's translation. W starts at 0.
    """

    def __init__(self, width: int, lexical: bool) -> None:
        super().__init__()
        self.k_proj = nn.Linear(width, HEAD_WIDTH, bias=False)
        self.layer_norm = nn.LayerNorm(width)
        self.lexicon = nn.Linear(width, width, bias=False) if lexical else None
        if self.lexicon is not None:
            nn.init.zeros_(self.lexicon.weight)

    def forward(self, memory: Tensor, words: Tensor) -> list[Tensor]:
        """Turns two of [batch, length, width] into keys [batch, length, HEAD_WIDTH] and values of the full width."""
        keys, values = self.k_proj(memory), self.layer_norm(words)
        if self.lexicon is not None:
            values = values + self.lexicon(values)
        return [keys, values.to(keys.dtype)]


class SourceFusion(nn.Module):
    """This is the decoder's half. Each of the decoder's groups asks with its own features."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.q_proj = nn.Linear(width, HEAD_WIDTH)
        self.gate = nn.Parameter(torch.zeros(width))

    def forward(self, features: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
        """Adds the source's words to `features` [groups, batch, length, width]. `mask` hides the source's padding."""
        scores = batched_product(self.q_proj(features), keys.transpose(1, 2)).float()
        weights = softmax(torch.add(mask.squeeze(1), scores, alpha=HEAD_WIDTH**-0.5))
        share = (features @ self.gate.unsqueeze(1) + GATE_START).sigmoid()
        # A sentence is shorter than the model is wide, so the gate costs least on the weights.
        return features + batched_product((weights * share).to(values.dtype), values)
