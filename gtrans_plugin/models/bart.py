"""BART translates once a new source encoder replaces its embeddings (Lewis et al. 2019, arXiv 1910.13461).

fairseq's BART is a post-LN Transformer with the same weights' names as ours, so they run in our core.
"""

import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from fairseq.data import Dictionary
from fairseq.models import register_model, register_model_architecture
from fairseq.models.bart.model import bart_large_architecture
from fairseq.tasks import FairseqTask
from torch import Tensor, nn

from ..errors import InputError
from ..nn.fusion import GroupMixer, LayerFusion
from ..options import COUNT, PATH, WHOLE, flag, one_of
from .base import StagedModel, embedding_table
from .config import FILE_START, LengthLimits, register_presets
from .prefixes import PrefixedDecoder
from .pretrained import Pretrained, copy_rows
from .transformer import Decoder, Encoder, TransformerCore
from .transformer_config import TransformerConfig, size
from .vocabulary import is_new_model, translation_vocabularies

logger = logging.getLogger(__name__)

SHAPE = (
    *("encoder_layers", "encoder_embed_dim", "encoder_ffn_embed_dim", "encoder_attention_heads"),
    *("decoder_layers", "decoder_ffn_embed_dim", "decoder_attention_heads", "activation_fn"),
)
EVERY_BART = dict.fromkeys(
    ["encoder_learned_pos", "decoder_learned_pos", "layernorm_embedding", "no_scale_embedding"], True
) | {"share_decoder_input_output_embed": True}
# The new encoder, BART's positions, and q, k and v of its first encoder layer.
FIRST_STEP = re.compile(
    r"encoder\.embed_tokens\.|(en|de)coder\.embed_positions\.|encoder\.layers\.0\.self_attn\.[qkv]_"
)


def _no_pretrained_bart(config: "BartTranslationConfig") -> str | None:
    return None if config.pretrained_bart else "no --pretrained-bart, since every weight is then trained"


@dataclass
class BartTranslationConfig(LengthLimits):
    pretrained_bart: str = flag(
        None, PATH, "a BART checkpoint, or a folder from `gtrans import`; it sets BART's size", **FILE_START
    )
    tune_after: int = flag(
        None,
        WHOLE,
        "train all of BART after this many updates (default: never)",
        **FILE_START,
        idle_with=_no_pretrained_bart,
    )

    source_layers: int = flag(6, COUNT, "layers of the new source encoder")
    source_embed_dim: int = flag(None, COUNT, "the source encoder's width (default: BART's)")
    source_ffn_embed_dim: int = flag(None, COUNT, "the source encoder's feed-forward width (default: BART's)")
    source_attention_heads: int = flag(None, COUNT, "the source encoder's attention heads (default: BART's)")

    encoder_layers: int = flag(6, COUNT, "BART's encoder layers")
    encoder_embed_dim: int = flag(768, COUNT, "BART's width")
    encoder_ffn_embed_dim: int = flag(3072, COUNT, "BART's encoder feed-forward width")
    encoder_attention_heads: int = flag(12, COUNT, "BART's encoder attention heads")
    decoder_layers: int = flag(6, COUNT, "BART's decoder layers")
    decoder_ffn_embed_dim: int = flag(None, COUNT, "BART's decoder feed-forward width (default: the encoder's)")
    decoder_attention_heads: int = flag(12, COUNT, "BART's decoder attention heads")
    activation_fn: str = flag("gelu", one_of("gelu", "relu"), "feed-forward activation")

    dropout: float = TransformerConfig.declaration("dropout")
    attention_dropout: float = TransformerConfig.declaration("attention_dropout")
    checkpoint_activations: bool = TransformerConfig.declaration("checkpoint_activations")

    @classmethod
    def adapt_preset(cls, args: Any, preset: Mapping[str, Any]) -> Mapping[str, Any]:
        if not getattr(args, "pretrained_bart", None):
            return preset
        bart = _open_bart(args.pretrained_bart)
        bart.require(**EVERY_BART, encoder_normalize_before=False, decoder_normalize_before=False)
        return {**preset, **bart.check_flags(args, {name: bart.flags[name] for name in SHAPE})}

    def __post_init__(self) -> None:
        super().__post_init__()
        self.decoder_ffn_embed_dim = self.bart().decoder_ffn_embed_dim
        for name in ("embed_dim", "ffn_embed_dim", "attention_heads"):
            setattr(self, f"source_{name}", getattr(self, f"source_{name}") or getattr(self, f"encoder_{name}"))
        if self.source_embed_dim % self.source_attention_heads:
            raise InputError(
                f"--source-attention-heads {self.source_attention_heads} does not divide "
                f"--source-embed-dim {self.source_embed_dim}"
            )

    def bart(self) -> TransformerConfig:
        shared = (*SHAPE, "dropout", "attention_dropout", "checkpoint_activations", "max_source_positions")
        settings: dict[str, Any] = EVERY_BART | {name: getattr(self, name) for name in shared}
        return TransformerConfig(**settings, max_target_positions=self.max_target_positions + 1)  # one is for <s>

    def source_encoder(self) -> TransformerConfig:
        shape = size(
            (self.source_layers, 1), self.source_embed_dim, self.source_ffn_embed_dim, self.source_attention_heads
        )
        plain: dict[str, Any] = dict.fromkeys(EVERY_BART, False)
        return replace(self.bart(), **shape, **plain, decoder_embed_dim=self.source_embed_dim)


def _open_bart(location: str) -> Pretrained:
    return Pretrained("--pretrained-bart", location, "bart")


class SourceEncoder(nn.Module):
    """Stands in for BART's embedding table, and turns tokens [batch, length] into [batch, length, BART's width].

    Its output is scaled to the size of BART's own embeddings. At LayerNorm's size it would drown their positions.
    """

    scale: Tensor

    def __init__(self, config: TransformerConfig, dictionary: Dictionary, width: int) -> None:
        super().__init__()
        self.embedding_dim, self.padding_idx = width, dictionary.pad()
        own_width = config.encoder_embed_dim
        table = embedding_table(len(dictionary), own_width, dictionary.pad())
        self.encoder = Encoder(config, dictionary, table, LayerFusion.last_layer(config.encoder_layers))
        self.bridge = nn.Identity() if own_width == width else nn.Linear(own_width, width)
        self.register_buffer("scale", torch.tensor(width**-0.5))

    def forward(self, tokens: Tensor) -> Tensor:
        return self.bridge(self.encoder(tokens)["encoder_out"][0].transpose(0, 1)) * self.scale


@register_model("bart_translation")
class BartTranslationModel(TransformerCore, StagedModel):
    """Trains the new encoder and a few of BART's weights first, and everything after `--tune-after` updates."""

    config_class: Any = BartTranslationConfig
    tuning: Tensor  # 1 in the second step. It is saved, since the optimiser's state holds only what is trained

    def __init__(self, config: BartTranslationConfig, encoder: Encoder, decoder: Decoder) -> None:
        super().__init__(config.bart(), encoder, decoder)
        self.config = config
        self.register_buffer("tuning", torch.zeros(()))
        self._train_all(self._tunes_at(0))

    @classmethod
    def build_model(cls, args: Any, task: FairseqTask) -> "BartTranslationModel":
        config, is_new = BartTranslationConfig.from_args(args), is_new_model(args)
        source, target = translation_vocabularies(args, task)
        bart, last_layer = config.bart(), LayerFusion.last_layer
        source_encoder: Any = SourceEncoder(config.source_encoder(), source, bart.encoder_embed_dim)
        encoder = Encoder(bart, source, source_encoder, last_layer(bart.encoder_layers))
        table = embedding_table(len(target), bart.decoder_embed_dim, target.pad())
        decoder = PrefixedDecoder(bart, target, table, last_layer(bart.decoder_layers), GroupMixer(groups=1))
        decoder.prefix = torch.tensor([target.eos(), target.bos()])  # BART learned to write after both

        if config.pretrained_bart and is_new:
            pretrained = _open_bart(config.pretrained_bart)
            copy_rows(table.weight, pretrained.word_embeddings("decoder.embed_tokens.weight", target, "target"))
            source_encoder.scale.copy_(table.weight.detach().std())
            for side, stack in (("encoder", encoder), ("decoder", decoder)):
                names = [name for name, _ in stack.named_parameters() if not name.startswith("embed_tokens")]
                pretrained.copy_into(stack, f"{side}.", names)
        return cls(config, encoder, decoder)

    def begin_update(self, updates_done: int) -> bool:
        changed = self._tunes_at(updates_done) != self.trains_all
        if changed:
            self._train_all(not self.trains_all)
            logger.info("update %d: training %s", updates_done + 1, "all of BART" if self.trains_all else "step 1")
        return changed

    def load_state_dict(self, state_dict: dict[str, Tensor], *args: Any, **kwargs: Any) -> Any:
        result = super().load_state_dict(state_dict, *args, **kwargs)
        self._train_all(bool(self.tuning))
        return result

    def _tunes_at(self, updates_done: int) -> bool:
        switch = self.config.tune_after if self.config.pretrained_bart else 0
        return switch is not None and updates_done >= switch

    def _train_all(self, everything: bool) -> None:
        self.trains_all = everything
        self.tuning.fill_(everything)
        for name, parameter in self.named_parameters():
            parameter.requires_grad_(everything or bool(FIRST_STEP.match(name)))


TINY = size((3, 3), 128, 256, 4)
PRESETS = {"bart_translation_tiny": TINY | {"source_layers": 2}, "bart_translation": {}}
register_presets("bart_translation", BartTranslationConfig, PRESETS)


@register_model_architecture("bart", "bart_tiny")
def bart_tiny(args: Any) -> None:
    """Sizes fairseq's own BART small enough to pretrain on a CPU."""
    for name, value in TINY.items():
        setattr(args, name, getattr(args, name, value))
    bart_large_architecture(args)
