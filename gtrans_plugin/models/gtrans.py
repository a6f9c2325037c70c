"""GTrans is a Transformer whose layers are grouped and fused (Yang et al. 2022, arXiv 2207.14467).

This file has its flags and presets, for the paper's form and for our v2. Read `nn/fusion.py` for the equations, and
`transformer.py` for the Transformer that they plug into.
"""

import math
import re
from dataclasses import dataclass
from typing import Any

from fairseq.models import register_model
from torch import Tensor

from ..errors import InputError
from ..nn.fusion import ChannelFusion, FadeIn, GroupMixer, LayerFusion
from ..options import COUNT, POSITIVE, SWITCH, WHOLE, Kind, flag, one_of
from .config import CONVERTERS, XLMR, register_presets
from .parts import REGISTERED, Fusion, Place, part_name
from .transformer import Decoder, Encoder, TransformerCore
from .transformer_config import BASE, BIG, IWSLT, TINY, TransformerConfig

FUSION: dict[str, Any] = {"known_to": CONVERTERS}
CHOICE: dict[str, Any] = FUSION | {"defines_weights": False}  # a flag that may be changed after training
NUMBERS = Kind(
    "group numbers from 1, like 1,2",
    lambda text: bool(re.fullmatch(r"[1-9]\d*(,[1-9]\d*)*", str(text))),
    {"metavar": "LIST"},
)


def _no_encoder_groups(config: "GTransConfig") -> str | None:
    has_groups = config.encoder_group_type in ("sparse", "channels") or config.encoder_groups
    return None if has_groups else f"--encoder-group-type {config.encoder_group_type}"


def _no_decoder_groups(config: "GTransConfig") -> str | None:
    has_groups = config.decoder_group_type in ("dense", "sparse", "channels")
    return None if has_groups else f"--decoder-group-type {config.decoder_group_type}"


def _one_prediction(config: "GTransConfig") -> str | None:
    if config.decoder_group_type not in ("dense", "sparse"):
        return f"--decoder-group-type {config.decoder_group_type}"
    return "a single decoder group" if config.decoder_group_layers >= config.decoder_layers else None


def _no_lower_groups(config: "GTransConfig") -> str | None:
    has_groups = config.encoder_group_type in ("sparse", "dense") or not _one_prediction(config)
    return None if has_groups else "no lower groups"


def _single_layer(config: "GTransConfig") -> str | None:
    if config.encoder_layers > 1:
        return None
    if config.ssru_decoder:
        return "a single encoder layer and --ssru-decoder"
    return "a single layer" if config.decoder_layers == 1 else None


@dataclass
class GTransConfig(TransformerConfig):
    encoder_group_layers: int = flag(
        3, COUNT, "layers in each encoder group; the last may have fewer", **FUSION, idle_with=_no_encoder_groups
    )
    decoder_group_layers: int = flag(
        2, COUNT, "layers in each decoder group; the last may have fewer", **FUSION, idle_with=_no_decoder_groups
    )
    encoder_group_type: str = flag(
        "sparse",
        part_name(Fusion, "sparse", "dense", "none", "channels"),
        "fuse each group's last layer, every layer, or nothing; or those last layers and the input, channel by channel",
        **FUSION,
    )
    decoder_group_type: str = flag(
        "dense",
        part_name(Fusion, "dense", "sparse", "none", "channels"),
        "a group is all its layers or its last; no groups; or one prediction from a sum, channel by channel",
        **FUSION,
    )
    softmax_temperature: float = flag(
        None, POSITIVE, "divides the groups' scores (default: sqrt of the width)", **FUSION, idle_with=_one_prediction
    )
    group_mix: str = flag(
        "probability",
        one_of("probability", "logit"),
        "add up the groups' probabilities, or their logits",
        **CHOICE,
        idle_with=_one_prediction,
    )
    encoder_groups: int = flag(None, COUNT, "use only this many of the lowest encoder groups (default: all)", **CHOICE)
    decoder_groups: str = flag(None, NUMBERS, "predict from these decoder groups only (default: all)", **CHOICE)
    fade_in: int = flag(
        0,
        WHOLE,
        "bring in the lower groups over so many updates, as a graft does",
        **FUSION,
        idle_with=_no_lower_groups,
    )
    word_shortcut: bool = flag(
        False, SWITCH, "mix each source word's embedding into the encoder's result", known_to=[XLMR]
    )
    value_fusion: bool = flag(
        False,
        SWITCH,
        "mix the first layer's values into each later self-attention's",
        known_to=[XLMR],
        idle_with=_single_layer,
    )

    @property
    def chosen_groups(self) -> list[int]:
        """Gives the groups that `--decoder-groups` names, counted from 0."""
        return sorted({int(number) - 1 for number in str(self.decoder_groups or "").split(",") if number})

    def __post_init__(self) -> None:
        super().__post_init__()
        for side, highest in (
            ("encoder", self.encoder_groups or 0),
            ("decoder", max(self.chosen_groups, default=-1) + 1),
        ):
            layers, size, kind = (getattr(self, f"{side}_{name}") for name in ("layers", "group_layers", "group_type"))
            if highest and kind not in ("sparse", "dense", "none"):
                raise InputError(f"--{side}-groups cannot take groups out of --{side}-group-type {kind}")
            if highest > (groups := 0 if kind == "none" else math.ceil(layers / size)):
                raise InputError(f"--{side}-groups names group {highest}, but the {side} has {groups}")
        self.softmax_temperature = self.softmax_temperature or math.sqrt(self.decoder_embed_dim)

    def pruning_obstacle(self, side: str, kept: list[int]) -> str | None:
        kind, size = getattr(self, f"{side}_group_type"), getattr(self, f"{side}_group_layers")
        if kind == "channels" and size > 1:
            return f"cannot take layers out of --{side}-group-layers {size}"
        if kind in REGISTERED[Fusion]:
            return f"cannot take layers out of a plugin's fusion, as --{side}-group-type {kind} is"
        if kind not in ("none", "channels"):
            return f"cannot take layers out of the paper's groups; --{side}-groups leaves out whole groups"
        if kept[0] and self.value_fusion and self.has_self_attention(side):
            return "must keep layer 0, whose values the others read under --value-fusion"
        return super().pruning_obstacle(side, kept)

    def fusion_of(self, side: str) -> LayerFusion:
        """Makes the fusion of the `encoder` or the `decoder`."""
        names = ("layers", "group_layers", "group_type", "embed_dim")
        layers, size, kind, width = (getattr(self, f"{side}_{name}") for name in names)
        if kind in REGISTERED[Fusion]:
            return REGISTERED[Fusion][kind](Place(self, side))
        if kind == "channels":
            return ChannelFusion(layers, size, width)
        return (LayerFusion.for_encoder if side == "encoder" else LayerFusion.for_decoder)(layers, size, kind)


@register_model("gtrans")
class GTransModel(TransformerCore):
    config_class = GTransConfig

    def __init__(self, config: GTransConfig, encoder: Encoder, decoder: Decoder) -> None:
        super().__init__(config, encoder, decoder)
        if config.word_shortcut:
            encoder.add_shortcut()
        if config.value_fusion:
            encoder.fuse_values()
            decoder.fuse_values()

    @staticmethod
    def build_fusion(config: GTransConfig) -> tuple[LayerFusion, LayerFusion, GroupMixer]:  # type: ignore[override]
        encoder, decoder = config.fusion_of("encoder"), config.fusion_of("decoder")
        mixer = GroupMixer(len(decoder.groups), config.softmax_temperature, config.group_mix, config.chosen_groups)
        if config.fade_in:
            encoder.fade, mixer.fade = FadeIn(config.fade_in), FadeIn(config.fade_in)
        if config.encoder_groups:
            encoder.set_groups(
                [[one for one in encoder.groups[0] if one < config.encoder_groups * config.encoder_group_layers]]
            )
        if config.decoder_groups:
            decoder.set_groups([decoder.groups[index] for index in config.chosen_groups])
        return encoder, decoder, mixer

    def load_state_dict(self, state_dict: dict[str, Tensor], *args: Any, **kwargs: Any) -> Any:
        """Loads the weights, without those of the layers above the chosen groups."""
        unused = tuple(
            f"{side}.layers.{layer}."
            for side in ("encoder", "decoder")
            for layer in range(len(getattr(self, side).layers), getattr(self.config, f"{side}_layers"))
        )
        weights = {name: value for name, value in state_dict.items() if not name.startswith(unused)}
        return super().load_state_dict(weights, *args, **kwargs)


DEEP_LAYERS = {"encoder_layers": 60, "decoder_layers": 36}
# Plain residuals and dense groups learn far more slowly at this depth: see docs/results.md.
DEEP = DEEP_LAYERS | {
    "encoder_group_layers": 6,
    "decoder_group_layers": 6,
    "decoder_group_type": "sparse",
    "residual": "admin",
    "admin_init": "analytic",
}
# Ours, not the paper's: see docs/architectures.md.
V2 = {
    "residual": "pre",
    **dict.fromkeys(["rotary_positions", "swiglu", "qk_norm", "word_shortcut", "value_fusion"], True),
    **dict.fromkeys(["encoder_group_type", "decoder_group_type"], "channels"),
    **dict.fromkeys(["encoder_group_layers", "decoder_group_layers"], 1),
}
PRESETS = {
    "gtrans_tiny": TINY | {"encoder_group_layers": 2},
    # Of the paper's variants, the best on Multi30k's validation set: see docs/results.md.
    "gtrans_encoder_tiny": TINY | {"encoder_group_layers": 2, "decoder_group_type": "none"},
    "gtrans_iwslt_de_en": IWSLT,
    "gtrans_base": BASE,
    "gtrans_big": BIG,
    "gtrans_deep": BASE | DEEP,
    "gtrans_v2_tiny": TINY | V2,
    # Without the parts that do not repay their time in a training of minutes: see docs/results.md.
    "gtrans_v2_quick": TINY | V2 | {"decoder_layers": 2, "swiglu": False, "qk_norm": False},
    "gtrans_v2_iwslt_de_en": IWSLT | V2,
    "gtrans_v2_base": BASE | V2,
    "gtrans_v2_big": BIG | V2,
    "gtrans_v2_deep": BASE | DEEP_LAYERS | V2,
}
register_presets("gtrans", GTransConfig, PRESETS)
