"""A Transformer decoder as the fast search steps it."""

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from ..nn.attention import aligned
from ..nn.candidates import WordScores
from ..nn.layers import Context
from ..search.beam import pick_beams
from .stacks import Decoder, EncoderOut, memory_and_mask


class TransformerBeams:
    """The fast search's state for a Transformer. A sentence's beams are decoded like the positions of one sequence.

    So they share its cross-attention keys, and one history of every token that any of them has tried. A mask
    shows each beam its own ancestors only. When beams are reordered the mask changes, and no key moves.
    """

    def __init__(self, decoder: Decoder, encoder_out: EncoderOut, beam: int) -> None:
        self.decoder = decoder
        memory, memory_mask = memory_and_mask(encoder_out)
        ancestors = memory.new_zeros(len(memory), 1, 1, 0)  # [sentences, 1, beams, tokens tried]
        self.context = Context(ancestors, memory, memory_mask)
        self.caches = decoder.new_caches(memory, reserve=2 * beam * memory.size(1))
        self.position = memory.new_full((1, 1), decoder.pad, dtype=torch.int64)
        self.only_itself = memory.new_full((beam, beam), -torch.inf).fill_diagonal_(0)
        self.words: Tensor | None = None
        self.project: Callable[[Tensor], Tensor] = decoder.output_projection

    def narrowed(self, words: Tensor) -> "TransformerBeams":
        """From now on only these words are scored, and a token is a place among them. The special ones keep theirs."""
        self.words, self.project = words, partial(F.linear, weight=self.decoder.output_projection.weight[words])
        return self

    def step(self, tokens: Tensor) -> WordScores:
        sentences, beams = tokens.shape
        tokens = tokens if self.words is None else self.words[tokens]
        itself = self.only_itself[:beams, :beams].expand(sentences, 1, -1, -1)
        self.context.self_mask = aligned(torch.cat([self.context.self_mask, itself], dim=3))
        self.position += 1
        decoder = self.decoder
        self.context.rotation = decoder.rotation(self.position)
        features = decoder.run_layers(decoder.embed(tokens, self.position), self.context, self.caches)
        return decoder.mixer.word_scores(features, self.project)

    def follow(self, parents: Tensor) -> None:
        self.context.self_mask = pick_beams(self.context.self_mask.squeeze(1), parents).unsqueeze(1)

    def shrink(self, size: int, holes: Tensor, movers: Tensor) -> None:
        for cache in self.caches:
            cache.shrink(size, holes, movers)
        context = self.context
        context.self_mask, context.memory_mask = (
            mask.index_copy(0, holes, mask[movers])[:size] for mask in (context.self_mask, context.memory_mask)
        )
        context.memory_mask = aligned(context.memory_mask)
