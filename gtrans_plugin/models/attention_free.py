"""ByteNet, the GRU encoder-decoder and the CSLM derive from these classes, which give them fairseq's interfaces."""

from collections.abc import Mapping
from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.models import FairseqEncoder, FairseqLanguageModel
from torch import Tensor, nn

from ..errors import InputError
from ..nn.fusion import GroupMixer
from ..nn.positions import leading_padding, roll_left
from ..nn.step_cache import StepCache
from .base import ConfiguredModel, GroupDecoder, TranslationModel
from .beams import AttentionFreeBeams
from .config import Config

PAST = "past"  # our key in fairseq's incremental state
UNLIMITED = 10**6
TRANSFORMER_OPTIONS = (
    *("return_all_hiddens", "token_embeddings"),
    *("alignment_layer", "alignment_heads", "full_context_alignment"),
)


def _refuse_transformer_options(options: Mapping[str, Any]) -> None:
    for name in TRANSFORMER_OPTIONS:
        if options.get(name) is not None and options[name] is not False:
            raise InputError(f"{name} is for Transformers; ByteNet, the GRU and the CSLM do not take it")


class AttentionFreeEncoder(FairseqEncoder):
    """This encoder's output is one tensor, [batch, columns, width], with no mask."""

    def __init__(self, dictionary: Dictionary, max_length: int) -> None:
        super().__init__(dictionary)
        self.pad = dictionary.pad()
        self.max_length = max_length

    def encode(self, tokens: Tensor, lengths: Tensor) -> Tensor:
        """Encodes right-padded tokens [batch, length] of `lengths` [batch] as [batch, columns, width]."""
        raise NotImplementedError

    def forward(self, src_tokens: Tensor, src_lengths: Tensor | None = None, **options: Any) -> Tensor:
        _refuse_transformer_options(options)
        tokens = roll_left(src_tokens, leading_padding(src_tokens, self.pad))
        return self.encode(tokens, (tokens != self.pad).sum(dim=1))

    def reorder_encoder_out(self, encoder_out: Tensor, new_order: Tensor) -> Tensor:
        return encoder_out.index_select(0, new_order)

    def max_positions(self) -> int:
        return self.max_length


class AttentionFreeDecoder(GroupDecoder):
    """This decoder's step costs the same however long the prefix is."""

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
        """Turns tokens [batch, length] into [batch, length, width]. With a past, they are [sentences, beams]."""
        raise NotImplementedError

    def step(self, tokens: Tensor, source: list[Tensor], past: StepCache) -> Tensor:
        features = self.features(tokens, source, past)
        past.end_step(tokens)
        return features

    def extract_features(
        self,
        prev_output_tokens: Tensor,
        encoder_out: Tensor | None = None,
        incremental_state: dict[str, Any] | None = None,
        **options: Any,
    ) -> tuple[Tensor, dict[str, Any]]:
        """Gives one group's features [1, batch, length, width]; with a state, only those of the new tokens."""
        _refuse_transformer_options(options)
        source = [] if encoder_out is None else self.read(encoder_out)
        if incremental_state is None:
            lead = leading_padding(prev_output_tokens, self.pad)
            features = roll_left(self.features(roll_left(prev_output_tokens, lead), source, None), -lead)
        else:
            past = incremental_state.setdefault(PAST, StepCache())
            new = prev_output_tokens[:, past.steps :].split(1, dim=1)
            features = torch.cat([self.step(tokens, source, past) for tokens in new], dim=1)
        return features.unsqueeze(0), {"attn": None, **self.mixer.loss_inputs(features, self.output_projection)}

    def reorder_incremental_state(self, incremental_state: dict[str, Any], new_order: Tensor) -> None:
        if PAST in incremental_state:
            incremental_state[PAST].select(new_order)

    def max_positions(self) -> int:
        return self.max_length


class AttentionFreeTranslator(TranslationModel):
    def start_search(self, src_tokens: Tensor, beam: int) -> AttentionFreeBeams:
        return AttentionFreeBeams(self.decoder, self.encoder(src_tokens))


class AttentionFreeLanguageModel(ConfiguredModel, FairseqLanguageModel):
    def __init__(self, config: Config, decoder: AttentionFreeDecoder) -> None:
        super().__init__(decoder)
        self.config = config
