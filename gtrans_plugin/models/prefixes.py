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

    def forward(
        self,
        src_tokens: Tensor,
        src_lengths: Tensor | None = None,
        return_all_hiddens: bool = False,
        token_embeddings: Tensor | None = None,
        **_: Any,
    ) -> EncoderOut:
        """The prefix has the first positions but the last columns, so each source token keeps its column."""
        if self.prefix is None:
            return super().forward(src_tokens, src_lengths, return_all_hiddens, token_embeddings)
        tokens = torch.cat([self.prefix.expand(len(src_tokens), -1), src_tokens], dim=1)
        tokens, positions = (x.roll(-len(self.prefix), dims=1) for x in (tokens, token_positions(tokens, self.pad)))
        if token_embeddings is not None:
            token_embeddings = torch.cat([token_embeddings, self.embed_tokens(tokens[:, -len(self.prefix) :])], dim=1)
        return self.encode(tokens, positions, return_all_hiddens, token_embeddings) | {"source_columns": [src_tokens]}

    def max_positions(self) -> int:
        return self.max_length - (0 if self.prefix is None else len(self.prefix))


class PrefixedDecoder(Decoder):
    """This decoder reads its `prefix` [tokens] in place of fairseq's starting `</s>`, and predicts none of them."""

    def extract_features(  # type: ignore[override]
        self,
        prev_output_tokens: Tensor,
        encoder_out: EncoderOut,
        incremental_state: dict[str, Any] | None = None,
        **options: Any,
    ) -> tuple[Tensor, dict[str, Any]]:
        tokens, added = prev_output_tokens, 0
        if self.prefix is not None:
            real = tokens != self.pad
            tokens = torch.where(real & (real.cumsum(dim=1) == 1), self.prefix[-1], tokens)
            tokens = torch.cat([self.prefix[:-1].expand(len(tokens), -1), tokens], dim=1)
            added = 0 if CACHES in (incremental_state or {}) else len(self.prefix) - 1
        features, extra = super().extract_features(tokens, encoder_out, incremental_state, **options)
        columns = next((source.size(1) for source in encoder_out.get("source_columns", ())), None)
        extra["attn"] = [one if one is None else one[:, added:, :columns].contiguous() for one in extra["attn"]]
        extra["inner_states"] = [state[added:] for state in extra["inner_states"]]
        return features[:, :, added:], extra

    def max_positions(self) -> int:
        return self.max_length - (0 if self.prefix is None else len(self.prefix) - 1)
