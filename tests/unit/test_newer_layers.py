"""Rotary positions, SwiGLU, normalised queries and keys and the interleaved decoder, against their equations."""

import pytest
import torch
from support.building import build, collate, log_probs, make_pairs, shake
from support.naive_layers import FLAGS, MODEL, naive_attention, naive_feed_forward
from torch.testing import assert_close

from gtrans_plugin import InputError
from gtrans_plugin.models.transformer_config import TransformerConfig

INTERLEAVED = "--interleaved-decoder"


def naive_stack(stack, tokens, flags, memory=None):
    x = stack.embed(tokens, torch.arange(len(tokens)) + stack.pad + 1)
    for layer in stack.layers:
        normalised = layer.self_attn_layer_norm.normalise(x)
        x = x + naive_attention(layer.self_attn, normalised, normalised, flags, causal=memory is not None)
        if memory is not None:
            if INTERLEAVED in flags:
                x = x + naive_feed_forward(layer.between, x, flags)
            x = x + naive_attention(layer.encoder_attn, layer.encoder_attn_layer_norm.normalise(x), memory, flags)
        x = x + naive_feed_forward(layer, x, flags)
    return stack.layer_norm(x)


@pytest.mark.parametrize("flags", [*FLAGS, INTERLEAVED, " ".join([*FLAGS, INTERLEAVED])])
@torch.no_grad()
def test_a_padded_batch_follows_the_equations(flags):
    model, pairs = shake(build(f"{MODEL} {flags}")), make_pairs(4)
    batch, expected = collate(pairs, left_pad_source=True, left_pad_target=True), []
    for source, target in (pairs[index] for index in batch["id"].tolist()):
        features = naive_stack(model.decoder, target.roll(1), flags, naive_stack(model.encoder, source, flags))
        expected.append(model.decoder.output_projection(features).log_softmax(dim=1))
    assert_close(log_probs(model, batch), torch.cat(expected), atol=1e-4, rtol=1e-4)


def test_swiglu_keeps_the_size():
    plain, gated = (sum(map(torch.numel, build(f"--arch admin_tiny {flag}").parameters())) for flag in ("", "--swiglu"))
    assert gated == pytest.approx(plain, rel=0.01)


@pytest.mark.parametrize("flag", FLAGS)
def test_xlmr_cannot_start_the_layers(flag):
    with pytest.raises(InputError, match=f"--pretrained-encoder excludes {flag}"):
        TransformerConfig(pretrained_encoder="xlmr", **{flag[2:].replace("-", "_"): True})


def test_a_head_of_odd_width_cannot_be_turned():
    with pytest.raises(InputError, match="--decoder-attention-heads 16 makes them 1 wide"):
        build(f"{MODEL} --rotary-positions --decoder-attention-heads 16")
