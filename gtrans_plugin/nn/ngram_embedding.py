"""Embeddings of the n-grams that end at each token. A character model keeps its words there, at no cost in products."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .dropout import Dropout
from .step_cache import StepCache

# Stored tables depend on both. Their product stays far within 64 bits.
_MULTIPLIER, _PRIME = 1_000_003, 2**31 - 1


class NGramEmbedding(nn.Module):
    """The mean of a hashed table's rows for the 2-gram to the `order`-gram. Before the start, every token is 0."""

    def __init__(self, order: int, rows: int, width: int, dropout: float = 0.0) -> None:
        super().__init__()
        self.order = order
        self.table = nn.Embedding(rows, width)
        nn.init.zeros_(self.table.weight)  # so that an n-gram which training never met adds no noise
        self.dropout = Dropout(dropout)

    def forward(self, tokens: Tensor, past: StepCache | None = None) -> Tensor:
        """[batch, length] -> [batch, length, width]. With a past, `tokens` is one step's, [sentences, beams]."""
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
