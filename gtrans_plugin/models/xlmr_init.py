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
    most = {"encoder_layers": depth}
    if "decoder" in sides:
        most["decoder_layers"] = depth // 2 if getattr(args, "interleaved_decoder", False) else depth
    for name, layers in most.items():
        if (getattr(args, name, None) or 0) > layers:
            xlmr.impose(args, {name: layers})
    depths = dict(most)
    if "decoder" in sides:
        depths["decoder_layers"] = min(most["decoder_layers"], preset.get("decoder_layers", depth))
    return {**preset, **depths, **xlmr.impose(args, needed | {"residual": "post"})}


def init_from_xlmr(location: str, stacks: Mapping[str, Any]) -> None:
    """Copies XLM-R's weights into the `source` and `target` stacks. What XLM-R lacks stays as it is."""
    xlmr = open_xlmr(location)
    for side, stack in stacks.items():
        copy_rows(stack.embed_tokens.weight, xlmr.words(f"{PREFIX}embed_tokens.weight", stack.dictionary, side))
        is_interleaved = getattr(stack.layers[0], "between", None) is not None
        for name, parameter in stack.named_parameters():
            theirs = _interleaved_name(name) if is_interleaved and name.startswith("layers") else name
            if name.startswith(("embed_positions", "layernorm_embedding", "layers")) and "encoder_attn" not in theirs:
                copy_rows(parameter, xlmr.weight(PREFIX + theirs))


def _interleaved_name(name: str) -> str:
    """Layer n is XLM-R's layers 2n and 2n + 1, and the second one's attention reads the source."""
    _, number, rest = name.split(".", 2)
    if rest.startswith(("self_attn", "between.")):
        return f"layers.{2 * int(number)}.{rest.removeprefix('between.')}"
    return f"layers.{2 * int(number) + 1}.{rest.replace('encoder_attn', 'self_attn')}"
