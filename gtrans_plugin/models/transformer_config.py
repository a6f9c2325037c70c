"""The settings that every Transformer here has. The names are fairseq's wherever it has one."""

from argparse import SUPPRESS, ArgumentParser
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any

from ..errors import InputError
from ..options import COUNT, PATH, RATE, SWITCH, flag, flag_name, one_of
from .config import Config, store
from .xlmr_init import xlmr_preset

# Neither fairseq's Transformer nor XLM-R has these.
NEWER_LAYERS = ("rotary_positions", "swiglu", "qk_norm")
NORMALIZE_BEFORE = ("encoder_normalize_before", "decoder_normalize_before")


@dataclass
class TransformerConfig(Config):
    encoder_layers: int = flag(6, COUNT, "number of encoder layers")
    encoder_embed_dim: int = flag(512, COUNT, "encoder width")
    encoder_ffn_embed_dim: int = flag(2048, COUNT, "encoder feed-forward width")
    encoder_attention_heads: int = flag(8, COUNT, "encoder attention heads")
    encoder_learned_pos: bool = flag(False, SWITCH, "learn the encoder's position embeddings")
    decoder_layers: int = flag(6, COUNT, "number of decoder layers")
    decoder_embed_dim: int = flag(None, COUNT, "decoder width (default: the encoder's)")
    decoder_ffn_embed_dim: int = flag(None, COUNT, "decoder feed-forward width (default: the encoder's)")
    decoder_attention_heads: int = flag(8, COUNT, "decoder attention heads")
    decoder_learned_pos: bool = flag(False, SWITCH, "learn the decoder's position embeddings")
    activation_fn: str = flag("relu", one_of("relu", "gelu"), "feed-forward activation")

    dropout: float = flag(0.1, RATE, "dropout on embeddings and on each sublayer's output")
    attention_dropout: float = flag(0.0, RATE, "dropout on attention weights")
    activation_dropout: float = flag(0.0, RATE, "dropout after the activation", "--relu-dropout")

    share_decoder_input_output_embed: bool = flag(False, SWITCH, "tie the decoder's input and output tables")
    share_all_embeddings: bool = flag(False, SWITCH, "one table for source, target and output")
    no_scale_embedding: bool = flag(False, SWITCH, "do not multiply embeddings by sqrt(width)")
    layernorm_embedding: bool = flag(False, SWITCH, "normalise the embeddings")

    residual: str = flag("post", one_of("post", "pre", "admin"), "post-LN, pre-LN, or post-LN with Admin")
    admin_init: str = flag("profile", one_of("profile", "analytic"), "how Admin's shortcut weights start")
    admin_fixed: bool = flag(False, SWITCH, "do not train Admin's shortcut weights")
    checkpoint_activations: bool = flag(False, SWITCH, "recompute each layer in the backward pass")

    max_source_positions: int = flag(1024, COUNT, None)
    max_target_positions: int = flag(1024, COUNT, None)

    _: KW_ONLY
    pretrained_encoder: str = flag(None, PATH, "start the encoder from this XLM-R, a folder from `gtrans import`")
    pretrained_decoder: bool = flag(False, SWITCH, "start the decoder from it too")
    rotary_positions: bool = flag(False, SWITCH, "turn self-attention's queries and keys by their positions")
    swiglu: bool = flag(False, SWITCH, "gated feed-forward layers, with about as many weights as the plain ones")
    qk_norm: bool = flag(False, SWITCH, "normalise each head's queries and keys")
    encoder_layerdrop: float = flag(0.0, RATE, "LayerDrop: the chance that an update skips each encoder layer")
    decoder_layerdrop: float = flag(0.0, RATE, "the same for the decoder")
    interleaved_decoder: bool = flag(False, SWITCH, "a feed-forward sublayer after each of the decoder's attentions")

    def newer_layer_flags(self) -> list[str]:
        return [flag_name(name) for name in NEWER_LAYERS if getattr(self, name)]

    @classmethod
    def add_flags(cls, parser: ArgumentParser) -> None:
        super().add_flags(parser)
        for name in NORMALIZE_BEFORE:
            parser.add_argument(flag_name(name), action="store_true", default=SUPPRESS, help="both mean --residual pre")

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
        if self.pretrained_decoder and not self.pretrained_encoder:
            raise InputError("--pretrained-decoder needs --pretrained-encoder")
        if self.pretrained_encoder and (flags := self.newer_layer_flags()):
            raise InputError(f"--pretrained-encoder excludes {', '.join(flags)}, which XLM-R was trained without")
        self.decoder_embed_dim = self.decoder_embed_dim or self.encoder_embed_dim
        self.decoder_ffn_embed_dim = self.decoder_ffn_embed_dim or self.encoder_ffn_embed_dim
        for side in ("encoder", "decoder"):
            width, heads = getattr(self, f"{side}_embed_dim"), getattr(self, f"{side}_attention_heads")
            if width % heads:
                raise InputError(f"--{side}-attention-heads {heads} does not divide --{side}-embed-dim {width}")
            if self.rotary_positions and width // heads % 2:
                raise InputError(
                    f"--rotary-positions needs heads of even width, but --{side}-attention-heads {heads} "
                    f"makes them {width // heads} wide"
                )
        if self.share_all_embeddings and self.encoder_embed_dim != self.decoder_embed_dim:
            raise InputError("--share-all-embeddings needs --encoder-embed-dim to equal --decoder-embed-dim")

    def idle_flags(self) -> dict[str, str]:
        idle = {"activation_fn": "--swiglu"} if self.swiglu else {}
        if self.residual != "admin":
            idle |= dict.fromkeys(["admin_init", "admin_fixed"], f"--residual {self.residual}")
        return idle


def size(layers: tuple[int, int], width: int, ffn_width: int, heads: int) -> dict[str, Any]:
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
