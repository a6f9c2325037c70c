"""Admin's shortcut weights, folded into their neighbours."""

import torch
from torch import Tensor, nn

from ..errors import InputError
from ..models.transformer import TransformerCore
from ..nn.attention import SelfAttention
from ..nn.layers import DecoderLayer, Layer


@torch.no_grad()
def folded_weights(model: TransformerCore) -> dict[str, Tensor]:
    """The state dict of a plain Transformer that computes the same function.

    In `LN(omega * x + f(x))`, the LayerNorm that made x can scale it by omega, if what reads x inside f
    divides by omega again.
    """
    folded: dict[Tensor, Tensor] = {}

    def scale(weight: Tensor, factor: Tensor) -> None:
        folded[weight] = folded.get(weight, weight) * factor

    for stack in (model.encoder, model.decoder):
        rules = stack.admin_rules()
        if not rules:
            continue
        for parameter in _self_attention(stack.layers[0]).out_proj.parameters():
            scale(parameter, 1 / rules[0].omega)  # the first rule divides its branch instead
        readers = [group for layer in stack.layers for group in _readers(layer)]
        for previous, rule, linears in zip(rules, rules[1:], readers[1:], strict=False):
            if not rule.omega.all():
                raise InputError("a shortcut weight is exactly 0, so it cannot be folded")
            scale(previous.weight, rule.omega)
            scale(previous.bias, rule.omega)
            for linear in linears:
                scale(linear.weight, 1 / rule.omega)
    weights = model.state_dict(keep_vars=True)
    return {name: folded.get(value, value).detach() for name, value in weights.items() if ".omega_" not in name}


def _readers(layer: Layer) -> list[list[nn.Linear]]:
    """For each sublayer, the linear maps that read the stream."""
    cross = [[layer.encoder_attn.q_proj]] if isinstance(layer, DecoderLayer) else []
    return [list(_self_attention(layer).projections), *cross, [layer.fc1]]


def _self_attention(layer: Layer) -> SelfAttention:
    if not isinstance(layer.self_attn, SelfAttention):
        raise InputError(f"a plain Transformer has no {type(layer.self_attn).__name__} in place of self-attention")
    return layer.self_attn
