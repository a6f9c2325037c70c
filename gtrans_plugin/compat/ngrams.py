"""fairseq 0.12.2 without its CUDA extension: `--no-repeat-ngram-size` blocks nothing.

It compares earlier n-grams with the padded end of the token buffer, not with the last tokens.
"""

import torch
from fairseq.ngram_repeat_block import NGramRepeatBlock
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


def repair_ngram_blocking() -> None:
    def forward(
        blocker: NGramRepeatBlock, tokens: Tensor, lprobs: Tensor, bsz: int, beam_size: int, step: int
    ) -> Tensor:
        return block_repeated_ngrams(tokens[:, 1 : step + 1], lprobs, blocker.no_repeat_ngram_size)

    NGramRepeatBlock.forward = forward
