"""GTrans: a Transformer whose layers are grouped and fused (Yang et al. 2022, arXiv 2207.14467)."""

import math
from dataclasses import dataclass

from fairseq.models import register_model

from ..nn.fusion import GroupMixer, LayerFusion
from .config import COUNT, POSITIVE, flag, one_of, register_presets
from .transformer import TransformerCore
from .transformer_config import BASE, BIG, IWSLT, TINY, TransformerConfig


@dataclass
class GTransConfig(TransformerConfig):
    encoder_group_layers: int = flag(3, COUNT, "layers in each encoder group; the last may have fewer")
    decoder_group_layers: int = flag(2, COUNT, "layers in each decoder group; the last may have fewer")
    encoder_group_type: str = flag(
        "sparse", one_of("sparse", "dense", "none"), "fuse each group's last layer, every layer, or nothing"
    )
    decoder_group_type: str = flag(
        "dense", one_of("dense", "sparse", "none"), "a group is all its layers or its last; or no groups"
    )
    softmax_temperature: float = flag(
        None, POSITIVE, "divides the group weights' scores (default: sqrt of the decoder's width)"
    )
    group_mix: str = flag(
        "probability", one_of("probability", "logit"), "add up the groups' probabilities, or their logits"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.softmax_temperature = self.softmax_temperature or math.sqrt(self.decoder_embed_dim)

    def idle_flags(self) -> dict[str, str]:
        idle = super().idle_flags()
        if self.encoder_group_type != "sparse":
            idle["encoder_group_layers"] = f"--encoder-group-type {self.encoder_group_type}"
        if self.decoder_group_type == "none":
            unused = ["decoder_group_layers", "softmax_temperature", "group_mix"]
            idle |= dict.fromkeys(unused, "--decoder-group-type none")
        elif self.decoder_group_layers >= self.decoder_layers:
            idle |= dict.fromkeys(["softmax_temperature", "group_mix"], "a single decoder group")
        return idle


@register_model("gtrans")
class GTransModel(TransformerCore):
    config_class = GTransConfig

    @staticmethod
    def build_fusion(config: GTransConfig) -> tuple[LayerFusion, LayerFusion, GroupMixer]:  # type: ignore[override]
        encoder = LayerFusion.for_encoder(config.encoder_layers, config.encoder_group_layers, config.encoder_group_type)
        decoder = LayerFusion.for_decoder(config.decoder_layers, config.decoder_group_layers, config.decoder_group_type)
        return encoder, decoder, GroupMixer(len(decoder.groups), config.softmax_temperature, config.group_mix)


# Plain residuals and dense groups learn far more slowly at this depth: see docs/deep-models.md.
DEEP = {
    "encoder_layers": 60,
    "decoder_layers": 36,
    "encoder_group_layers": 6,
    "decoder_group_layers": 6,
    "decoder_group_type": "sparse",
    "residual": "admin",
    "admin_init": "analytic",
}
PRESETS = {
    "gtrans_tiny": TINY | {"encoder_group_layers": 2},
    "gtrans_iwslt_de_en": IWSLT,
    "gtrans_base": BASE,
    "gtrans_big": BIG,
    "gtrans_deep": BASE | DEEP,
}
register_presets("gtrans", GTransConfig, PRESETS)
