"""What a Transformer computes for one pair of sentences: each layer's states and attention."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ..models.transformer import TransformerCore
from ..nn.attention import Attention, KeysValues
from .fusion import weights_of

TOLERANCE = 1e-3


@dataclass
class Inspection:
    """One pass of a model over a source of S tokens and a translation of T. The tensors are fp32, on the CPU.

    A decoder's position reads one of `decoder_tokens` and predicts one of `target_tokens`. An attention is None where
    the layers have none, as an SSRU decoder's do, or where a plugin's own class does not tell its weights.
    """

    translation: str
    source_tokens: list[str]
    target_tokens: list[str]
    decoder_tokens: list[str]  # T of them, or more if the model starts from several, as BART does
    log_probs: Tensor  # [T], of the target's tokens
    encoder_states: Tensor  # [layers + 1, S, width]: the embeddings, then each layer's output
    decoder_states: Tensor  # [layers + 1, T, width]
    memory: Tensor  # [S, width]: what the encoder's fusion hands to the decoder
    encoder_attention: Tensor | None  # [layers, heads, S, S]
    decoder_attention: Tensor | None  # [layers, heads, T, len(decoder_tokens)]
    cross_attention: Tensor | None  # [layers, heads, T, S]
    fusion_weights: dict[str, dict[int, float]]  # by kind, and by the number of the layer or group


@torch.no_grad()
def look_inside(model: TransformerCore, source: Tensor, target: Tensor, translation: str) -> Inspection:
    """Runs the model on `source` [1, S] and `target` [1, T + 1], which begins with the decoder's first token."""
    encoder, decoder, length = model.encoder, model.decoder, target.size(1) - 1
    with _recording([layer.self_attn for layer in encoder.layers]) as in_encoder, _reading(encoder) as source_read:
        encoded = encoder(source, return_all_hiddens=True)
    with (
        _recording([layer.self_attn for layer in decoder.layers]) as in_decoder,
        _recording([layer.encoder_attn for layer in decoder.layers]) as across,
        _reading(decoder) as target_read,
    ):
        output = decoder(target[:, :-1], encoder_out=encoded)
    log_probs = model.get_normalized_probs(output, log_probs=True).gather(2, target[:, 1:, None])

    def symbols(stack: Any, ids: Tensor) -> list[str]:
        return [stack.dictionary[one] for one in ids[0].tolist()]

    def prompt_first(x: Any, *axes: int) -> Any:
        """An imported model's encoder keeps its prompt or language tag in the last columns."""
        return x if x is None else x.roll([source_read[0].size(1) - source.size(1)] * len(axes), axes)

    return Inspection(
        translation,
        symbols(encoder, prompt_first(source_read[0], 1)),
        symbols(decoder, target[:, 1:]),
        symbols(decoder, target_read[0]),
        log_probs.flatten().float().cpu(),
        prompt_first(torch.stack(encoded["encoder_states"])[:, :, 0].float().cpu(), 1),
        torch.stack(output[1]["inner_states"])[:, :, 0].float().cpu(),
        prompt_first(encoded["encoder_out"][0][:, 0].float().cpu(), 0),
        prompt_first(_stacked(in_encoder, len(encoder.layers), source_read[0].size(1)), 2, 3),
        _stacked(in_decoder, len(decoder.layers), length),
        prompt_first(_stacked(across, len(decoder.layers), length), 3),
        weights_of(model),
    )


@contextmanager
def _reading(stack: Any) -> Iterator[list[Tensor]]:
    """Collects the tokens [1, length] that a stack embeds, which include any that it puts before the text."""
    found: list[Tensor] = []
    with stack.embed_tokens.register_forward_pre_hook(lambda _, inputs: found.append(inputs[0])):
        yield found


@contextmanager
def _recording(modules: Sequence[nn.Module]) -> Iterator[list[Tensor]]:
    """Collects the weights [1, heads, queries, keys] of the attentions among `modules`, in running order.

    The fused kernel gives none, so they are computed again, and kept only if they explain the module's real result.
    """
    found: list[Tensor] = []

    def attend(module: Attention, queries: Tensor, keys_values: KeysValues, mask: Tensor) -> Tensor:
        result = type(module).attend(module, queries, keys_values, mask)
        weights = module.weights(queries, keys_values[0], mask)
        explained = module.out_proj((weights.to(result.dtype) @ keys_values[1]).transpose(1, 2).flatten(2))
        if (explained - result).norm() <= TOLERANCE * result.norm():
            found.append(weights)
        return result

    watched = [module for module in modules if isinstance(module, Attention) and "attend" not in vars(module)]
    for module in watched:
        vars(module)["attend"] = partial(attend, module)
    try:
        yield found
    finally:
        for module in watched:
            del vars(module)["attend"]


def _stacked(weights: list[Tensor], layers: int, queries: int) -> Tensor | None:
    return torch.cat(weights)[:, :, -queries:].float().cpu() if len(weights) == layers else None
