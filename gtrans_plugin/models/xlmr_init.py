"""Starts a Transformer's encoder, and perhaps its decoder, from XLM-R."""

from collections.abc import Mapping
from typing import Any

from .pretrained import Pretrained, copy_rows

PREFIX = "encoder.sentence_encoder."


def open_xlmr(location: str) -> Pretrained:
    return Pretrained("--pretrained-encoder", location, "roberta", "xlm")


def xlmr_preset(args: Any, preset: Mapping[str, Any]) -> dict[str, Any]:
    """The preset with XLM-R's shape. A side may take fewer of its layers, from the bottom."""
    xlmr = open_xlmr(args.pretrained_encoder)
    xlmr.require(encoder_normalize_before=False)
    sides = ("encoder", "decoder") if getattr(args, "pretrained_decoder", False) else ("encoder",)
    needed = {"activation_fn": xlmr.flags["activation_fn"], "layernorm_embedding": True, "no_scale_embedding": True}
    for side in sides:
        for size in ("embed_dim", "ffn_embed_dim", "attention_heads"):
            needed[f"{side}_{size}"] = xlmr.flags[f"encoder_{size}"]
        needed[f"{side}_learned_pos"] = True
    depth = xlmr.flags["encoder_layers"]
    depths = {"encoder_layers": depth}
    if "decoder" in sides:
        depths["decoder_layers"] = min(depth, preset.get("decoder_layers", depth))
    for name in depths:
        if (getattr(args, name, None) or 0) > depth:
            xlmr.impose(args, {name: depth})
    return {**preset, **depths, **xlmr.impose(args, needed | {"residual": "post"})}


def init_from_xlmr(location: str, stacks: Mapping[str, Any]) -> None:
    """Copies XLM-R's weights into the `source` and `target` stacks. Cross-attention and fusion stay as they are."""
    xlmr = open_xlmr(location)
    for side, stack in stacks.items():
        copy_rows(stack.embed_tokens.weight, xlmr.words(f"{PREFIX}embed_tokens.weight", stack.dictionary, side))
        shared = [
            name
            for name, _ in stack.named_parameters()
            if name.startswith(("embed_positions", "layernorm_embedding", "layers")) and "encoder_attn" not in name
        ]
        xlmr.copy_into(stack, PREFIX, shared)
