"""The SSRU decoder against its equations. `test_contract.py` has the searches and the ONNX graph."""

import pytest
import torch
from support.building import build, collate, gradients, log_probs, make_pairs, shake
from support.naive_layers import MODEL, naive_attention, naive_feed_forward
from torch.testing import assert_close

from gtrans_plugin import InputError
from gtrans_plugin.export.fold import folded_weights
from gtrans_plugin.nn.ssru import scan_by_doubling, scan_in_turn


def naive_ssru(unit, inputs):
    state, outputs = 0, []
    for x in inputs:
        forget = 1 / (1 + (-(unit.f_proj.weight @ x + unit.f_proj.bias)).exp())
        state = forget * state + (1 - forget) * (unit.v_proj.weight @ x)
        outputs.append(state.clamp(min=0))
    return torch.stack(outputs)


def naive_decoder(decoder, tokens, memory):
    x = decoder.embed(tokens, torch.arange(len(tokens)) + decoder.pad + 1)
    for layer in decoder.layers:
        x = x + naive_ssru(layer.self_attn, layer.self_attn_layer_norm.normalise(x))
        x = x + naive_attention(layer.encoder_attn, layer.encoder_attn_layer_norm.normalise(x), memory, "")
        x = x + naive_feed_forward(layer, x, "")
    return decoder.output_projection(decoder.layer_norm(x)).log_softmax(dim=1)


@pytest.mark.parametrize("left_pad_target", [False, True])
def test_a_padded_batch_and_its_gradient_follow_the_equations(left_pad_target):
    model, pairs = shake(build(f"{MODEL} --ssru-decoder")).double(), make_pairs(4)
    batch, each = collate(pairs, left_pad_target=left_pad_target), []
    for source, target in (pairs[index] for index in batch["id"].tolist()):
        each.append(naive_decoder(model.decoder, target.roll(1), model.encoder(source[None])["encoder_out"][0][:, 0]))
    found, expected = log_probs(model, batch).double(), torch.cat(each)
    weights = torch.randn_like(expected)
    assert_close(found, expected, atol=1e-5, rtol=1e-5)
    assert_close(*(gradients(model, (one * weights).sum()) for one in (found, expected)), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("length", [1, 2, 3, 8, 13, 1024])
@pytest.mark.parametrize("backwards", [False, True])
def test_a_gpus_scan_equals_a_cpus_even_with_gates_that_are_shut_or_open(length, backwards):
    links, terms = (30 * torch.randn(2, length - 1, 5)).sigmoid(), torch.randn(2, length, 5)
    links[:, :, 0], links[:, :, 1] = 0, 0.999
    assert_close(*(scan(links, terms, backwards) for scan in (scan_by_doubling, scan_in_turn)), atol=1e-3, rtol=1e-4)


def test_value_fusion_is_refused_where_no_self_attention_would_use_it():
    with pytest.raises(InputError, match=r"--value-fusion has no effect with .* --ssru-decoder"):
        build("--arch gtrans_tiny --ssru-decoder --encoder-layers 1 --value-fusion")


def test_admins_weights_are_not_folded_into_a_recurrent_unit():
    with pytest.raises(InputError, match="a plain Transformer has no SSRU"):
        folded_weights(build("--arch admin_tiny --ssru-decoder"))
