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
from ..nn.ssru import BeamStates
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
        whole = self.decoder.output_projection
        bias = None if whole.bias is None else whole.bias[words]
        self.words, self.project = words, partial(F.linear, weight=whole.weight[words], bias=bias)
        return self

    def step(self, tokens: Tensor) -> WordScores:
        features = self.next_features(tokens if self.words is None else self.words[tokens])
        return self.decoder.mixer.word_scores(features, self.project)

    def next_features(self, tokens: Tensor) -> Tensor:
        """Reads each beam's last token [sentences, beams], and gives features [groups, sentences, beams, width]."""
        raise NotImplementedError


class AttendingBeams(DecoderBeams):
    """A Transformer decodes a sentence's beams like the positions of one sequence, so they share the source's keys."""

    def __init__(self, decoder: GroupDecoder, context: Context, beam: int) -> None:
        super().__init__(decoder)
        self.context = context
        self.caches = decoder.new_caches(context.memory, reserve=2 * beam * context.memory.size(1))
        self.position = context.memory.new_full((1, 1), decoder.pad, dtype=torch.int64)
        self.unread_prefix: Tensor | None = decoder.prefix

    def next_features(self, tokens: Tensor) -> Tensor:
        if self.unread_prefix is not None:
            *earlier, tokens = (token.expand_as(tokens) for token in self.unread_prefix)
            self.unread_prefix = None
            for token in earlier:
                self.read(token)
        return self.read(tokens)

    def read(self, tokens: Tensor) -> Tensor:
        """Runs the decoder on tokens [sentences, beams] at the next position."""
        self.position += 1
        decoder = self.decoder
        self.context.rotation = decoder.rotation(self.position)
        return decoder.run_layers(decoder.embed(tokens, self.position), self.context, self.caches)

    def shrink(self, size: int, holes: Tensor, movers: Tensor) -> None:
        for cache in self.caches:
            cache.shrink(size, holes, movers)
        context = self.context
        context.memory_mask = aligned(context.memory_mask.index_copy(0, holes, context.memory_mask[movers])[:size])
        context.source_words = [part.index_copy_(0, holes, part[movers])[:size] for part in context.source_words]


class TransformerBeams(AttendingBeams):
    """With self-attention, the beams also share one history of every token that any of them has tried.

    A mask [sentences, 1, beams, tokens tried] shows each beam its own ancestors only. When beams are reordered the
    mask changes, and no key moves.
    """

    def __init__(self, decoder: GroupDecoder, context: Context, beam: int) -> None:
        super().__init__(decoder, context, beam)
        self.only_itself = context.memory.new_full((beam, beam), -torch.inf).fill_diagonal_(0)
        self.ancestors = context.self_mask
        self.tried_positions = self.position[:, :0]

    def read(self, tokens: Tensor) -> Tensor:
        sentences, beams = tokens.shape
        itself = self.only_itself[:beams, :beams].expand(sentences, 1, -1, -1)
        self.context.self_mask = self.ancestors = aligned(torch.cat([self.ancestors, itself], dim=3))
        if self.decoder.distance_bias is not None:
            position = self.position + 1
            self.tried_positions = torch.cat([self.tried_positions, position.expand(1, beams)], dim=1)
            self.context.self_mask = self.decoder.add_distances(self.ancestors, position, self.tried_positions)
        return super().read(tokens)

    def follow(self, parents: Tensor) -> None:
        self.ancestors = pick_beams(self.ancestors.squeeze(1), parents).unsqueeze(1)

    def shrink(self, size: int, holes: Tensor, movers: Tensor) -> None:
        super().shrink(size, holes, movers)
        self.ancestors = self.ancestors.index_copy(0, holes, self.ancestors[movers])[:size]


class RecurrentBeams(AttendingBeams):
    """With an SSRU in place of self-attention, each layer keeps one state for each beam."""

    def __init__(self, decoder: GroupDecoder, context: Context, beam: int) -> None:
        super().__init__(decoder, context, beam)
        context.self_mask = context.memory.new_zeros(1, 1, 1, 1)  # no beam holds padding
        for cache in self.caches:
            cache.history = BeamStates()

    def follow(self, parents: Tensor) -> None:
        for cache in self.caches:
            cache.history.state = pick_beams(cache.history.state, parents)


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
