"""These classes hold a decoder's state while the fast search steps it. They follow `search.beam.Beams`."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

from ..nn.attention import aligned
from ..nn.candidates import WordScores
from ..nn.layers import Context
from ..nn.step_cache import StepCache
from ..search.beam import pick_beams
from .base import GroupDecoder

BeamsT = TypeVar("BeamsT", bound="DecoderBeams")


class DecoderBeams:
    """This base class scores the next word from a step's features, over the whole vocabulary or a shortlist."""

    def __init__(self, decoder: GroupDecoder) -> None:
        self.decoder: Any = decoder
        self.words: Tensor | None = None
        self.project: Callable[[Tensor], Tensor] = decoder.output_projection

    def narrowed(self: BeamsT, words: Tensor) -> BeamsT:
        """Scores only these words from now on. A token is then a place among them, and the special ones keep theirs."""
        self.words, self.project = words, partial(F.linear, weight=self.decoder.output_projection.weight[words])
        return self

    def step(self, tokens: Tensor) -> WordScores:
        features = self.next_features(tokens if self.words is None else self.words[tokens])
        return self.decoder.mixer.word_scores(features, self.project)

    def next_features(self, tokens: Tensor) -> Tensor:
        """Reads each beam's last token [sentences, beams], and gives features [groups, sentences, beams, width]."""
        raise NotImplementedError


class TransformerBeams(DecoderBeams):
    """A Transformer decodes a sentence's beams like the positions of one sequence.

    So they share its cross-attention keys, and one history of every token that any of them has tried. A mask
    shows each beam its own ancestors only. When beams are reordered the mask changes, and no key moves.
    """

    def __init__(self, decoder: GroupDecoder, memory: Tensor, memory_mask: Tensor, beam: int) -> None:
        super().__init__(decoder)
        ancestors = memory.new_zeros(len(memory), 1, 1, 0)  # [sentences, 1, beams, tokens tried]
        self.context = Context(ancestors, memory, memory_mask)
        self.caches = decoder.new_caches(memory, reserve=2 * beam * memory.size(1))
        self.position = memory.new_full((1, 1), decoder.pad, dtype=torch.int64)
        self.only_itself = memory.new_full((beam, beam), -torch.inf).fill_diagonal_(0)

    def next_features(self, tokens: Tensor) -> Tensor:
        sentences, beams = tokens.shape
        itself = self.only_itself[:beams, :beams].expand(sentences, 1, -1, -1)
        self.context.self_mask = aligned(torch.cat([self.context.self_mask, itself], dim=3))
        self.position += 1
        decoder = self.decoder
        self.context.rotation = decoder.rotation(self.position)
        return decoder.run_layers(decoder.embed(tokens, self.position), self.context, self.caches)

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


class AttentionFreeBeams(DecoderBeams):
    """A decoder without attention keeps a row of state for each beam. A sentence's beams share its encoded source."""

    def __init__(self, decoder: GroupDecoder, encoder_out: Tensor) -> None:
        super().__init__(decoder)
        self.source = decoder.read(encoder_out)
        self.past = StepCache()
        self.rows = encoder_out.new_empty(0, dtype=torch.int64)  # in the past, of each beam [sentences, beams]

    def next_features(self, tokens: Tensor) -> Tensor:
        if self.past.steps:
            self.past.select(self.rows.flatten())
        self.rows = torch.arange(tokens.numel(), device=tokens.device).view(tokens.shape)
        return self.decoder.step(tokens, self.source, self.past).unsqueeze(0)

    def follow(self, parents: Tensor) -> None:
        self.rows = self.rows.gather(1, parents)

    def shrink(self, size: int, holes: Tensor, movers: Tensor) -> None:
        self.rows, *self.source = (x.index_copy_(0, holes, x[movers])[:size] for x in (self.rows, *self.source))
