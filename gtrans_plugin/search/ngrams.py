"""`--no-repeat-ngram-size`."""

import torch
from torch import Tensor


def block_repeated_ngrams(tokens: Tensor, log_probs: Tensor, size: int) -> Tensor:
    """Forbids in `log_probs` [rows, vocabulary] each word that would repeat an n-gram of `tokens`.

    `tokens` [rows, length] is the output so far, without the token that starts it.
    """
    length = tokens.size(1)
    if length < size:
        return log_probs
    ngrams = tokens.unfold(1, size, 1)
    repeats = (ngrams[:, :, :-1] == tokens[:, None, length - size + 1 :]).all(dim=2)
    penalties = torch.zeros_like(repeats, dtype=log_probs.dtype).masked_fill_(repeats, -torch.inf)
    return log_probs.scatter_add_(1, ngrams[:, :, -1], penalties)
