"""Models without attention, behind fairseq's interfaces and the fast search's."""

from dataclasses import dataclass
from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.models import FairseqEncoder, FairseqEncoderDecoderModel, FairseqIncrementalDecoder, FairseqLanguageModel
from torch import Tensor, nn

from ..nn.candidates import WordScores
from ..nn.fusion import GroupMixer
from ..nn.padding import leading_padding, roll_left
from ..nn.step_cache import StepCache
from ..options import COUNT, SWITCH, flag
from .base import ConfiguredModel
from .config import Config

PAST = "past"  # our key in fairseq's incremental state
UNLIMITED = 10**6


@dataclass
class TranslatorConfig(Config):
    share_decoder_input_output_embed: bool = flag(False, SWITCH, "tie the decoder's input and output tables")
    share_all_embeddings: bool = flag(False, SWITCH, "one table for source, target and output")
    max_source_positions: int = flag(1024, COUNT, None)
    max_target_positions: int = flag(1024, COUNT, None)

    @property
    def ties_output(self) -> bool:
        return self.share_all_embeddings or self.share_decoder_input_output_embed


class AttentionFreeEncoder(FairseqEncoder):
    """An encoder whose output is one tensor, [batch, columns, width], with no mask."""

    def __init__(self, dictionary: Dictionary, max_length: int) -> None:
        super().__init__(dictionary)
        self.pad = dictionary.pad()
        self.max_length = max_length

    def encode(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        """[batch, length], padded on the right, and [batch] -> [batch, columns, width]"""
        raise NotImplementedError

    def forward(self, src_tokens: Tensor, src_lengths: Tensor | None = None, **_: Any) -> Tensor:
        tokens = roll_left(src_tokens, leading_padding(src_tokens, self.pad))
        return self.encode(tokens, (tokens != self.pad).sum(dim=1))

    def reorder_encoder_out(self, encoder_out: Tensor, new_order: Tensor) -> Tensor:
        return encoder_out.index_select(0, new_order)

    def max_positions(self) -> int:
        return self.max_length


class AttentionFreeDecoder(FairseqIncrementalDecoder):
    """A decoder whose step costs the same however long the prefix is."""

    def __init__(self, dictionary: Dictionary, output_projection: nn.Linear, max_length: int | None) -> None:
        super().__init__(dictionary)
        self.pad = dictionary.pad()
        self.max_length = max_length or UNLIMITED
        self.output_projection = output_projection
        self.mixer = GroupMixer(groups=1)

    def read(self, encoder_out: Tensor) -> list[Tensor]:
        """Turns the encoder's output into the tensors [batch, ...] that every step reads, once for a sentence."""
        return [encoder_out]

    def features(self, tokens: Tensor, source: list[Tensor], past: StepCache | None) -> Tensor:
        """[batch, length] -> [batch, length, width]. With a past, `tokens` is one step's, [sentences, beams]."""
        raise NotImplementedError

    def step(self, tokens: Tensor, source: list[Tensor], past: StepCache) -> Tensor:
        features = self.features(tokens, source, past)
        past.end_step(tokens)
        return features

    def forward(
        self,
        prev_output_tokens: Tensor,
        encoder_out: Tensor | None = None,
        incremental_state: dict[str, Any] | None = None,
        features_only: bool = False,
        **_: Any,
    ) -> tuple[Tensor, dict[str, Any]]:
        """[batch, length] -> logits [batch, length, vocabulary]"""
        features, extra = self.extract_features(prev_output_tokens, encoder_out, incremental_state)
        return features if features_only else self.output_layer(features), extra

    def extract_features(
        self,
        prev_output_tokens: Tensor,
        encoder_out: Tensor | None = None,
        incremental_state: dict[str, Any] | None = None,
        **_: Any,
    ) -> tuple[Tensor, dict[str, Any]]:
        """[batch, length] -> one group [1, batch, length, width]. With a state, only for the tokens that are new."""
        source = [] if encoder_out is None else self.read(encoder_out)
        if incremental_state is None:
            lead = leading_padding(prev_output_tokens, self.pad)
            features = roll_left(self.features(roll_left(prev_output_tokens, lead), source, None), -lead)
        else:
            past = incremental_state.setdefault(PAST, StepCache())
            new = prev_output_tokens[:, past.steps :].split(1, dim=1)
            features = torch.cat([self.step(tokens, source, past) for tokens in new], dim=1)
        return features.unsqueeze(0), {"attn": None, **self.mixer.loss_inputs(features, self.output_projection.weight)}

    def output_layer(self, features: Tensor) -> Tensor:
        return self.mixer(features, self.output_projection)

    def reorder_incremental_state(self, incremental_state: dict[str, Any], new_order: Tensor) -> None:
        if PAST in incremental_state:
            incremental_state[PAST].select(new_order)

    def max_positions(self) -> int:
        return self.max_length


class AttentionFreeBeams:
    """The fast search's state for a decoder without attention. A sentence's beams share its encoded source."""

    def __init__(self, decoder: AttentionFreeDecoder, encoder_out: Tensor) -> None:
        self.decoder = decoder
        self.source = decoder.read(encoder_out)
        self.past = StepCache()
        self.rows = encoder_out.new_empty(0, dtype=torch.int64)  # in the past, of each beam [sentences, beams]

    def step(self, tokens: Tensor) -> WordScores:
        if self.past.steps:
            self.past.select(self.rows.flatten())
        self.rows = torch.arange(tokens.numel(), device=tokens.device).view(tokens.shape)
        features = self.decoder.step(tokens, self.source, self.past)
        return self.decoder.mixer.word_scores(features.unsqueeze(0), self.decoder.output_projection)

    def follow(self, parents: Tensor) -> None:
        self.rows = self.rows.gather(1, parents)

    def shrink(self, size: int, holes: Tensor, movers: Tensor) -> None:
        self.rows, *self.source = (x.index_copy_(0, holes, x[movers])[:size] for x in (self.rows, *self.source))


class AttentionFreeTranslator(ConfiguredModel, FairseqEncoderDecoderModel):
    def __init__(self, config: Config, encoder: AttentionFreeEncoder, decoder: AttentionFreeDecoder) -> None:
        super().__init__(encoder, decoder)
        self.config = config

    def forward(
        self, src_tokens: Tensor, src_lengths: Tensor | None, prev_output_tokens: Tensor, **options: Any
    ) -> tuple[Tensor, dict[str, Any]]:
        """Logits [batch, length, vocabulary], or with `features_only` [1, batch, length, width]."""
        return self.decoder(prev_output_tokens, self.encoder(src_tokens), **options)

    def start_search(self, src_tokens: Tensor, beam: int) -> AttentionFreeBeams:
        return AttentionFreeBeams(self.decoder, self.encoder(src_tokens))


class AttentionFreeLanguageModel(ConfiguredModel, FairseqLanguageModel):
    def __init__(self, config: Config, decoder: AttentionFreeDecoder) -> None:
        super().__init__(decoder)
        self.config = config
