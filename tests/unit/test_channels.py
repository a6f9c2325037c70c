"""The fusion of `gtrans_v2_tiny`, against its equations."""

import pytest
import torch
from support.building import build, collate, gradients, log_probs, loss_of, make_batch, make_pairs, shake
from support.naive_layers import FLAGS, MODEL, naive_attention, naive_feed_forward
from torch.testing import assert_close

from gtrans_plugin import InputError

SIZE = MODEL.replace("--arch admin_tiny", "").replace("-layers 2", "-layers 3")
V2 = f"--arch gtrans_v2_tiny {SIZE}"


def standardised(x):
    return (x - x.mean(dim=1, keepdim=True)) / (x.var(dim=1, keepdim=True, correction=0) + 1e-5).sqrt()


def naive_sum(stack, tokens, tapped, memory=None):
    states = [stack.embed(tokens, torch.arange(len(tokens)) + stack.pad + 1)]
    for index, layer in enumerate(stack.layers):
        x = states[-1]
        normalised = layer.self_attn_layer_norm.normalise(x)
        values = layer.self_attn.v_proj(normalised)
        if index == 0:
            first = values
        else:
            share = 1 / (1 + (-layer.self_attn.value_gate).exp())
            values = (1 - share) * values + share * first
        x = x + naive_attention(layer.self_attn, normalised, normalised, FLAGS, memory is not None, values)
        if memory is not None:
            x = x + naive_attention(layer.encoder_attn, layer.encoder_attn_layer_norm.normalise(x), memory, FLAGS)
        states.append(x + naive_feed_forward(layer, x, FLAGS))
    return sum(weights * states[number] for weights, number in zip(stack.fusion.weights, tapped, strict=True))


@pytest.mark.parametrize(("size", "tapped"), [(1, [0, 1, 2, 3]), (2, [0, 2, 3]), (3, [0, 3])])
@torch.no_grad()
def test_a_padded_batch_follows_the_equations(size, tapped):
    model, pairs = shake(build(f"{V2} --encoder-group-layers {size} --decoder-group-layers {size}")), make_pairs(4)
    encoder, decoder = model.encoder, model.decoder
    batch, expected = collate(pairs, left_pad_source=True, left_pad_target=True), []
    for source, target in (pairs[index] for index in batch["id"].tolist()):
        share = 1 / (1 + (1 - encoder.shortcut.gates).exp())
        fused, words = standardised(naive_sum(encoder, source, tapped)), standardised(encoder.embed_tokens(source))
        memory = encoder.layer_norm((1 - share) * fused + share * words)
        features = decoder.layer_norm(naive_sum(decoder, target.roll(1), tapped, memory))
        expected.append(decoder.output_projection(features).log_softmax(dim=1))
    assert_close(log_probs(model, batch), torch.cat(expected), atol=1e-4, rtol=1e-4)
    assert list(decoder.fusion.layer_weights()) == tapped


@torch.no_grad()
def test_the_sum_starts_as_the_top_layer_alone():
    plain, batch = shake(build(f"--arch admin_tiny {SIZE}")), make_batch()
    fused = build(f"--arch gtrans_tiny {SIZE} --encoder-group-type channels --decoder-group-type channels")
    fused.load_state_dict(fused.state_dict() | plain.state_dict())
    assert_close(log_probs(fused, batch), log_probs(plain, batch))


def test_recomputed_layers_give_the_same_gradients():
    kept, again, batch = shake(build(V2)).train(), build(f"{V2} --checkpoint-activations").train(), make_batch()
    again.load_state_dict(kept.state_dict())
    assert_close(gradients(again, loss_of(again, batch)), gradients(kept, loss_of(kept, batch)))


@pytest.mark.parametrize("side", ["encoder", "decoder"])
def test_no_group_can_be_left_out(side):
    with pytest.raises(InputError, match=f"--{side}-groups cannot take groups out of --{side}-group-type channels"):
        build(f"{V2} --{side}-groups 1")
