"""These are the flags and the sizes that GTrans and Admin share. The names are fairseq's wherever it has one."""

from argparse import SUPPRESS, ArgumentParser
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..errors import InputError
from ..options import COUNT, PATH, RATE, SWITCH, WHOLE, flag, flag_name, one_of
from .config import CONVERTERS, FILE_START, STANDARD, XLMR, TranslatorConfig, store
from .parts import AttentionRule, ResidualRule, part_name
from .pretrained import xlmr_preset
from .pruning import LAYER_NUMBERS, SIDES, kept_layers
from .tuning import PartialTuning

NORMALIZE_BEFORE = ("encoder_normalize_before", "decoder_normalize_before")
# The two starts of Admin were compared from this depth on, and the analytic one learned faster at each depth.
ANALYTIC_FROM_LAYERS = 6
RECURRENT_CONTEXT = "--full-context-alignment excludes --ssru-decoder, which reads only from left to right"
DROPOUT: dict[str, Any] = {"in_fairseq": True, "training_only": True}


def with_swiglu(config: "TransformerConfig") -> str | None:
    return "--swiglu" if config.swiglu else None


def _other_residual(config: "TransformerConfig") -> str | None:
    return None if config.residual == "admin" else f"--residual {config.residual}"


@dataclass
class TransformerConfig(PartialTuning, TranslatorConfig):
    encoder_layers: int = flag(6, COUNT, "number of encoder layers", **STANDARD)
    encoder_embed_dim: int = flag(512, COUNT, "encoder width", **STANDARD)
    encoder_ffn_embed_dim: int = flag(2048, COUNT, "encoder feed-forward width", **STANDARD)
    encoder_attention_heads: int = flag(8, COUNT, "encoder attention heads", **STANDARD)
    encoder_learned_pos: bool = flag(False, SWITCH, "learn the encoder's position embeddings", **STANDARD)
    decoder_layers: int = flag(6, COUNT, "number of decoder layers", **STANDARD)
    decoder_embed_dim: int = flag(None, COUNT, "decoder width (default: the encoder's)", **STANDARD)
    decoder_ffn_embed_dim: int = flag(None, COUNT, "decoder feed-forward width (default: the encoder's)", **STANDARD)
    decoder_attention_heads: int = flag(8, COUNT, "decoder attention heads", **STANDARD)
    decoder_learned_pos: bool = flag(False, SWITCH, "learn the decoder's position embeddings", **STANDARD)
    activation_fn: str = flag(
        "relu", one_of("relu", "gelu"), "feed-forward activation", **STANDARD, idle_with=with_swiglu
    )
    no_scale_embedding: bool = flag(False, SWITCH, "do not multiply embeddings by sqrt(width)", **STANDARD)
    layernorm_embedding: bool = flag(False, SWITCH, "normalise the embeddings", **STANDARD)

    dropout: float = flag(0.1, RATE, "dropout on embeddings and on each sublayer's output", **DROPOUT)
    attention_dropout: float = flag(0.0, RATE, "dropout on attention weights", **DROPOUT)
    activation_dropout: float = flag(0.0, RATE, "dropout after the activation", "--relu-dropout", **DROPOUT)
    encoder_layerdrop: float = flag(0.0, RATE, "the chance that an update skips each encoder layer", **DROPOUT)
    decoder_layerdrop: float = flag(0.0, RATE, "the chance that an update skips each decoder layer", **DROPOUT)
    checkpoint_activations: bool = flag(
        False, SWITCH, "recompute each layer in the backward pass", training_only=True, inherited=False
    )

    residual: str = flag(
        "post",
        part_name(ResidualRule, "post", "pre", "admin"),
        "post-LN, pre-LN, or post-LN with Admin (default: admin in admin_* and gtrans_deep, pre in v2, else post)",
        known_to=CONVERTERS,
    )
    admin_init: str = flag(
        None,
        one_of("profile", "analytic"),
        f"how Admin's shortcut weights start (default: analytic if a side has {ANALYTIC_FROM_LAYERS} layers or more)",
        training_only=True,
        idle_with=_other_residual,
    )
    admin_fixed: bool = flag(
        False, SWITCH, "do not train Admin's shortcut weights", known_to=CONVERTERS, idle_with=_other_residual
    )

    attention_rule: str = flag(
        "softmax", part_name(AttentionRule, "softmax"), "how attention weighs its keys; a plugin can add other rules"
    )
    rotary_positions: bool = flag(False, SWITCH, "rotate self-attention's queries and keys by position")
    swiglu: bool = flag(False, SWITCH, "gated feed-forward layers, with about as many weights")
    qk_norm: bool = flag(False, SWITCH, "normalise each head's queries and keys")
    interleaved_decoder: bool = flag(
        False, SWITCH, "a feed-forward sublayer after each of the decoder's attentions", known_to=[XLMR]
    )
    ssru_decoder: bool = flag(False, SWITCH, "a light recurrent unit in place of the decoder's self-attention")
    source_fusion: str = flag(
        "none",
        one_of("none", "copy", "lexical"),
        "add the attended source words' embeddings to the prediction, as they are or with a learned translation too",
        known_to=[XLMR],
    )
    counted_embeddings: bool = flag(
        False,
        SWITCH,
        "start a new model's embeddings at word vectors that are counted from the training set",
        training_only=True,
        inherited=False,
        needs_corpus=True,
    )

    alignment_layer: int = flag(
        None, WHOLE, "the decoder layer, from 0, whose attention aligns words (default: the last)", training_only=True
    )
    alignment_heads: int = flag(None, COUNT, "align by its first N heads (default: all)", training_only=True)
    full_context_alignment: bool = flag(
        False, SWITCH, "align in a second pass, which sees the whole target", training_only=True
    )

    encoder_layers_to_keep: str = flag(None, LAYER_NUMBERS, "load only these encoder layers, from 0", **FILE_START)
    decoder_layers_to_keep: str = flag(None, LAYER_NUMBERS, "load only these decoder layers, from 0", **FILE_START)
    pretrained_encoder: str = flag(None, PATH, "start the encoder from this XLM-R, from `gtrans import`", **FILE_START)
    pretrained_decoder: bool = flag(False, SWITCH, "start the decoder from that XLM-R too", **FILE_START)

    # The core reads these too. Only an imported model has flags for them, in `ImportedConfig`.
    positions = "fairseq"
    distance_buckets, distance_reach = 32, 128
    head_dim = 0
    rms_norm = no_bias = gated_ffn = output_bias = scale_output = False

    @classmethod
    def add_flags(cls, parser: ArgumentParser) -> None:  # type: ignore[override]
        super().add_flags(parser)
        for name in NORMALIZE_BEFORE:
            parser.add_argument(
                flag_name(name),
                action="store_true",
                default=SUPPRESS,
                help="given for both sides, it makes the model pre-LN",
            )

    @classmethod
    def adapt_preset(cls, args: Any, preset: Mapping[str, Any]) -> Mapping[str, Any]:
        if any(sides := [getattr(args, name, None) for name in NORMALIZE_BEFORE]):
            both = " and ".join(map(flag_name, NORMALIZE_BEFORE))
            if not all(sides):
                raise InputError(f"pre-LN on one side alone is unsupported: give {both}, or --residual pre")
            if (residual := getattr(args, "residual", None)) not in (None, "pre"):
                raise InputError(f"{both} mean --residual pre, which excludes --residual {residual}")
            store(args, residual="pre")
        return xlmr_preset(args, preset) if getattr(args, "pretrained_encoder", None) else preset

    def __post_init__(self) -> None:
        super().__post_init__()
        self._keep_layers()
        self._check_alignment()
        if self.pretrained_decoder and not self.pretrained_encoder:
            raise InputError("--pretrained-decoder needs --pretrained-encoder")
        if self.pretrained_encoder and self.counted_embeddings:
            raise InputError("--pretrained-encoder excludes --counted-embeddings, which would replace its table")
        if self.pretrained_encoder and (flags := self.unknown_to(XLMR)):
            raise InputError(f"--pretrained-encoder excludes {', '.join(flags)}, which XLM-R was trained without")
        self.decoder_embed_dim = self.decoder_embed_dim or self.encoder_embed_dim
        self.decoder_ffn_embed_dim = self.decoder_ffn_embed_dim or self.encoder_ffn_embed_dim
        is_deep = max(self.encoder_layers, self.decoder_layers) >= ANALYTIC_FROM_LAYERS
        self.admin_init = self.admin_init or ("analytic" if is_deep and self.residual == "admin" else "profile")
        for side in ("encoder", "decoder"):
            width, heads = getattr(self, f"{side}_embed_dim"), getattr(self, f"{side}_attention_heads")
            if width % heads and not self.head_dim:
                raise InputError(f"--{side}-attention-heads {heads} does not divide --{side}-embed-dim {width}")
            if self.rotary_positions and self.has_self_attention(side) and (self.head_dim or width // heads) % 2:
                raise InputError(
                    f"--rotary-positions needs heads of even width, but --{side}-attention-heads {heads} "
                    f"makes them {self.head_dim or width // heads} wide"
                )
        if self.share_all_embeddings and self.encoder_embed_dim != self.decoder_embed_dim:
            raise InputError("--share-all-embeddings needs --encoder-embed-dim to equal --decoder-embed-dim")
        if self.source_fusion != "none" and not self.share_all_embeddings:
            raise InputError(f"--source-fusion {self.source_fusion} needs --share-all-embeddings")

    def _keep_layers(self) -> None:
        for side in SIDES:
            if kept := kept_layers(getattr(self, f"{side}_layers_to_keep")):
                if obstacle := self.pruning_obstacle(side, kept):
                    raise InputError(f"--{side}-layers-to-keep {obstacle}")
                setattr(self, f"{side}_layers", len(kept))

    def pruning_obstacle(self, side: str, kept: list[int]) -> str | None:
        """Says why one side cannot be left with only these layers, if it cannot."""
        if self.pretrained_encoder:
            return "takes layers out of a trained checkpoint, so it excludes --pretrained-encoder"
        return "must keep layer 0, whose rule under Admin is its own" if kept[0] and self.residual == "admin" else None

    def _check_alignment(self) -> None:
        if (self.alignment_layer or 0) >= self.decoder_layers:
            last = self.decoder_layers - 1
            raise InputError(f"--alignment-layer is {self.alignment_layer}, but the decoder has layers 0 to {last}")
        if (self.alignment_heads or 0) > (heads := self.decoder_attention_heads):
            raise InputError(f"--alignment-heads is {self.alignment_heads}, but the decoder has {heads}")
        if self.full_context_alignment and self.ssru_decoder:
            raise InputError(RECURRENT_CONTEXT)

    def has_self_attention(self, side: str) -> bool:
        """Tells whether the layers of the `encoder` or the `decoder` attend to their own sequence."""
        return side == "encoder" or not self.ssru_decoder

    def weight_settings(self) -> dict[str, Any]:
        """Also says whether it is pre-LN in fairseq's words, so that it compares with fairseq's Transformer."""
        return super().weight_settings() | dict.fromkeys(NORMALIZE_BEFORE, self.residual == "pre")

    def fairseq_settings(self) -> dict[str, Any]:
        return super().fairseq_settings() | dict.fromkeys(NORMALIZE_BEFORE, self.residual == "pre")


def size(layers: tuple[int, int], width: int, ffn_width: int, heads: int) -> dict[str, Any]:
    """Gives the flags of a Transformer of this size. `layers` are the encoder's and the decoder's."""
    return {
        "encoder_layers": layers[0],
        "decoder_layers": layers[1],
        "encoder_embed_dim": width,
        "encoder_ffn_embed_dim": ffn_width,
        "encoder_attention_heads": heads,
        "decoder_attention_heads": heads,
    }


TINY = size((4, 4), 128, 256, 4)
IWSLT = size((6, 6), 512, 1024, 4)
BASE = size((6, 6), 512, 2048, 8)
BIG = size((6, 6), 1024, 4096, 16) | {"dropout": 0.3}
