"""The one Transformer under GTrans, Admin and the baselines.

With post-LN and no fusion it computes what fairseq's `transformer` does, from the same state dict.
"""

import logging
import re
from typing import Any

import torch
from fairseq.distributed import utils as distributed_utils
from fairseq.models import FairseqEncoderDecoderModel
from fairseq.tasks import FairseqTask
from torch import Tensor

from ..nn.admin import profiling
from ..nn.fusion import GroupMixer, LayerFusion
from ..store.checkpoint import UNUSED_COPY
from .base import ConfiguredModel, embedding_tables
from .beams import TransformerBeams
from .stacks import Decoder, Encoder
from .transformer_config import TransformerConfig
from .vocabulary import is_new_model, translation_vocabularies
from .xlmr_init import init_from_xlmr

logger = logging.getLogger(__name__)

PROFILED_TOKENS = 8192  # the Admin paper's limit
TOO_DEEP_TO_PROFILE = 18  # layers of a stack; see docs/deep-models.md

# What a stock checkpoint holds beside its weights: markers, and each encoder layer's unused copies.
STOCK_EXTRAS = re.compile(rf"\.(version|_float_tensor)$|{UNUSED_COPY.pattern}")


class TransformerCore(ConfiguredModel, FairseqEncoderDecoderModel):
    config_class = TransformerConfig

    def __init__(self, config: TransformerConfig, encoder: Encoder, decoder: Decoder) -> None:
        super().__init__(encoder, decoder)
        self.config = config
        self.needs_profile = config.residual == "admin" and config.admin_init == "profile"

    @staticmethod
    def build_fusion(config: TransformerConfig) -> tuple[LayerFusion, LayerFusion, GroupMixer]:
        """The encoder's and the decoder's fusion, and the mixer of the decoder's groups."""
        last_layer = LayerFusion.last_layer
        return last_layer(config.encoder_layers), last_layer(config.decoder_layers), GroupMixer(groups=1)

    @classmethod
    def build_model(cls, args: Any, task: FairseqTask) -> "TransformerCore":
        config = cls.config_class.from_args(args)
        is_new = is_new_model(args)
        source, target = translation_vocabularies(args, task)
        widths = (config.encoder_embed_dim, config.decoder_embed_dim)
        source_table, target_table = embedding_tables(source, target, widths, config.share_all_embeddings)
        encoder_fusion, decoder_fusion, mixer = cls.build_fusion(config)
        encoder = Encoder(config, source, source_table, encoder_fusion)
        decoder = Decoder(config, target, target_table, decoder_fusion, mixer)
        if config.pretrained_encoder and is_new:
            stacks = {"source": encoder, "target": decoder} if config.pretrained_decoder else {"source": encoder}
            init_from_xlmr(config.pretrained_encoder, stacks)
        return cls(config, encoder, decoder)

    def forward(
        self,
        src_tokens: Tensor,
        src_lengths: Tensor | None,
        prev_output_tokens: Tensor,
        features_only: bool = False,
        **_: Any,
    ) -> tuple[Tensor, dict[str, Any]]:
        """Logits [batch, length, vocabulary], or each group's features [groups, batch, length, width]."""
        if self.needs_profile and self.training:
            self.profile(src_tokens, prev_output_tokens)
        return self.decoder(prev_output_tokens, self.encoder(src_tokens), features_only=features_only)

    def start_search(self, src_tokens: Tensor, beam: int) -> TransformerBeams:
        return TransformerBeams(self.decoder, self.encoder(src_tokens), beam)

    @torch.no_grad()
    def profile(self, source: Tensor, prefix: Tensor) -> None:
        """Sets Admin's shortcut weights from one batch, without dropout. Every rank takes the first's."""
        sentences = max(1, PROFILED_TOKENS // max(source.size(1), prefix.size(1)))
        source, prefix = source[:sentences], prefix[:sentences]
        self.eval()
        with (
            # Autocast would keep its copies of the weights, made here without gradients, for the real pass.
            torch.autocast("cuda" if source.is_cuda else "cpu", enabled=False),
            profiling(self.encoder.admin_rules(), source != self.encoder.pad),
            profiling(self.decoder.admin_rules(), prefix != self.decoder.pad),
        ):
            self.decoder.extract_features(prefix, self.encoder(source))
        self.train()

        if torch.distributed.is_initialized():
            for rule in self.encoder.admin_rules() + self.decoder.admin_rules():
                distributed_utils.broadcast(rule.omega_start, 0, distributed_utils.get_data_parallel_group())
        self.needs_profile = False
        logger.info("profiled Admin's shortcut weights on %d sentences", len(source))
        if max(len(self.encoder.layers), len(self.decoder.layers)) >= TOO_DEEP_TO_PROFILE:
            logger.warning("at this depth a profiled model is slow to use its source; --admin-init analytic is faster")

    def load_state_dict(self, state_dict: dict[str, Tensor], *args: Any, **kwargs: Any) -> Any:
        weights = {name: value for name, value in state_dict.items() if not STOCK_EXTRAS.search(name)}
        result = super().load_state_dict(weights, *args, **kwargs)
        # A state that was saved before the profile has every omega at 1, and still gets one.
        starts = [value for name, value in weights.items() if name.endswith(".omega_start")]
        self.needs_profile = self.needs_profile and all(start == 1 for start in starts)
        return result
