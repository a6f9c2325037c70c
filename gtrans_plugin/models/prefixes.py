"""These stacks read some tokens of their own before the text, so that no task, search or loss needs to know of them."""

from typing import Any

import torch
from torch import Tensor

from ..nn.positions import token_positions
from .transformer import CACHES, Decoder, Encoder, EncoderOut


class PrefixedEncoder(Encoder):
    """This encoder reads its `prefix` [tokens], such as a prompt or a language tag, before each source."""

    prefix: Tensor | None

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.register_buffer("prefix", None, persistent=False)

    def forward(self, src_tokens: Tensor, src_lengths: Tensor | None = None, **_: Any) -> EncoderOut:
        """The prefix has the first positions but the last columns, so each source token keeps its column."""
        if self.prefix is None:
            return super().forward(src_tokens)
        tokens = torch.cat([self.prefix.expand(len(src_tokens), -1), src_tokens], dim=1)
        columns = (part.roll(-len(self.prefix), dims=1) for part in (tokens, token_positions(tokens, self.pad)))
        return self.encode(*columns) | {"source_columns": [src_tokens]}

    def reorder_encoder_out(self, encoder_out: EncoderOut, new_order: Tensor) -> EncoderOut:
        columns = [tokens[new_order] for tokens in encoder_out.get("source_columns", ())]
        return super().reorder_encoder_out(encoder_out, new_order) | {"source_columns": columns}

    def max_positions(self) -> int:
        return self.max_length - (0 if self.prefix is None else len(self.prefix))


class PrefixedDecoder(Decoder):
    """This decoder reads its `prefix` [tokens] in place of fairseq's starting `</s>`, and predicts none of them."""

    def extract_features(
        self,
        prev_output_tokens: Tensor,
        encoder_out: EncoderOut,
        incremental_state: dict[str, Any] | None = None,
        **_: Any,
    ) -> tuple[Tensor, dict[str, Any]]:
        tokens, added = prev_output_tokens, 0
        if self.prefix is not None:
            real = tokens != self.pad
            tokens = torch.where(real & (real.cumsum(dim=1) == 1), self.prefix[-1], tokens)
            tokens = torch.cat([self.prefix[:-1].expand(len(tokens), -1), tokens], dim=1)
            added = 0 if CACHES in (incremental_state or {}) else len(self.prefix) - 1
        features, extra = super().extract_features(tokens, encoder_out, incremental_state)
        columns = next((source.size(1) for source in encoder_out.get("source_columns", ())), None)
        extra["attn"] = [weights if weights is None else weights[:, added:, :columns] for weights in extra["attn"]]
        return features[:, :, added:], extra

    def max_positions(self) -> int:
        return self.max_length - (0 if self.prefix is None else len(self.prefix) - 1)
