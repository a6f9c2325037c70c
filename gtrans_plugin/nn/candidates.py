"""This file holds one search step's scores for every word, and finds the best few of them."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

_BLOCK = 64


class WordScores(NamedTuple):
    """`values` [sentences, beams, vocabulary] are fp32 log-probabilities, or probabilities if not `are_logs`.

    Both rank a beam's words alike, so only the few best need a logarithm. In both, -inf forbids a word.
    """

    values: Tensor
    are_logs: bool = True

    def log(self, values: Tensor) -> Tensor:
        if self.are_logs:
            return values
        # The floor, e^-87, keeps a forced end of sentence from being impossible.
        return values.clamp(min=torch.finfo(values.dtype).tiny).log_().masked_fill_(values < 0, -math.inf)

    def best(self, totals: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Finds the `count` best sums of `totals` [sentences, beams] and a word's log-probability.

        Gives their scores, beams and words, each [sentences, count]. The best words lie in the blocks with the
        best maxima, and taking maxima is several times faster than `topk` over the whole vocabulary.
        """
        values, totals = self.values, totals.unsqueeze(2)
        vocabulary = values.size(2)
        blocks, rest = divmod(vocabulary, _BLOCK)
        if blocks < count:
            scores, places = (self.log(values) + totals).flatten(1).topk(count)
            return scores, places // vocabulary, places % vocabulary

        maxima = values[:, :, : blocks * _BLOCK].unflatten(2, (blocks, _BLOCK)).amax(dim=3)
        if rest:
            maxima = torch.cat([maxima, values[:, :, -rest:].amax(dim=2, keepdim=True)], dim=2)
        chosen = (self.log(maxima) + totals).flatten(1).topk(count, sorted=False).indices.unsqueeze(2)
        beams = chosen // maxima.size(2)
        words = chosen % maxima.size(2) * _BLOCK + torch.arange(_BLOCK, device=chosen.device)

        places = (beams * vocabulary + words.clamp(max=vocabulary - 1)).flatten(1)
        scores = self.log(values.flatten(1).gather(1, places)).view_as(words) + totals.gather(1, beams)
        scores, best = scores.masked_fill_(words >= vocabulary, -math.inf).flatten(1).topk(count)
        places = places.gather(1, best)
        return scores, places // vocabulary, places % vocabulary
