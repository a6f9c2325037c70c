"""Cho's encoder-decoder and the CSLM against their equations, one token at a time."""

import pytest
import torch
from support.building import build, collate, gradients, log_probs, make_pairs, shake
from torch.testing import assert_close

SMALL = "--arch gru_encdec_tiny --embed-dim 9 --hidden-dim 7 --maxout-dim 5 --dropout 0"


def summary(encoder, source):
    cell, h = encoder.cell, torch.zeros(7)
    (w_r, w_z, w), (b_r, b_z, b) = cell.input.weight.chunk(3), cell.input.bias.chunk(3)
    (u_r, u_z), u = cell.recurrent_gates.weight.chunk(2), cell.recurrent_candidate.weight
    for e in encoder.embed_tokens.weight[source] * 3:
        r, z = (w_r @ e + b_r + u_r @ h).sigmoid(), (w_z @ e + b_z + u_z @ h).sigmoid()
        h = z * h + (1 - z) * (w @ e + b + u @ (r * h)).tanh()
    return encoder.summarise(h).tanh()


def naive(model, source, target):
    decoder, c = model.decoder, summary(model.encoder, source)
    cell = decoder.cell
    (w_r, w_z, w), (b_r, b_z, b) = cell.input.weight.chunk(3), cell.input.bias.chunk(3)
    (u_r, u_z, u), (c_r, c_z, c_n) = cell.recurrent.weight.chunk(3), cell.summary.weight.chunk(3)
    o_h, o_y = decoder.from_state_and_word.weight.split([7, 9], dim=1)
    h, e, rows = decoder.start(c).tanh(), torch.zeros(9), []
    for word in target:
        r, z = (w_r @ e + b_r + u_r @ h + c_r @ c).sigmoid(), (w_z @ e + b_z + u_z @ h + c_z @ c).sigmoid()
        h = z * h + (1 - z) * (w @ e + b + r * (u @ h + c_n @ c)).tanh()
        pairs = o_h @ h + o_y @ e + decoder.from_summary(c)
        units = torch.stack([max(pairs[2 * unit], pairs[2 * unit + 1]) for unit in range(5)])
        rows.append((decoder.output_projection.weight @ decoder.low_rank.weight @ units).log_softmax(0))
        e = decoder.embed_tokens.weight[word] * 3
    return torch.stack(rows)


def test_outputs_and_gradients_equal_the_equations():
    model, pairs = shake(build(SMALL)), make_pairs(6)
    batch = collate(pairs)
    ours, expected = log_probs(model, batch), torch.cat([naive(model, *pairs[index]) for index in batch["id"].tolist()])
    assert_close(ours, expected)
    assert_close(gradients(model, ours[:, 5].sum()), gradients(model, expected[:, 5].sum()), atol=1e-4, rtol=1e-4)


@torch.no_grad()
def test_torchs_cell_is_not_the_papers():
    paper, other = shake(build(SMALL)).encoder.cell, build(f"{SMALL} --gru-cell torch").encoder.cell
    recurrent = torch.cat([paper.recurrent_gates.weight, paper.recurrent_candidate.weight])
    for name, value in {"weight_ih": paper.input.weight, "bias_ih": paper.input.bias, "weight_hh": recurrent}.items():
        getattr(other.gru, f"{name}_l0").copy_(value)
    x = torch.randn(1, 2, 9)
    assert_close(paper(x)[:, 0], other(x)[:, 0])  # from a state of zero, the reset has nothing to act on
    assert not torch.allclose(paper(x)[:, 1], other(x)[:, 1], atol=1e-3)


def test_the_preset_has_the_papers_size_and_start():
    model = build("--arch gru_encdec")
    assert model.decoder.low_rank.weight.shape == (100, 500)
    recurrent = [
        model.encoder.cell.recurrent_gates,
        model.encoder.cell.recurrent_candidate,
        model.decoder.cell.recurrent,
    ]
    for square in torch.cat([layer.weight for layer in recurrent]).split(1000):
        assert_close(square @ square.T, torch.eye(1000), atol=1e-4, rtol=0)
    for name, weight in model.named_parameters():
        if "recurrent" not in name:
            assert weight.std().item() == pytest.approx(0 if "bias" in name else 0.01, rel=0.1), name


@torch.no_grad()
def test_the_cslm_is_a_feed_forward_model_of_the_last_six_tokens():
    model = shake(build("--arch cslm_tiny --embed-dim 4 --hidden-dim 8 --output-dim 6"))
    decoder, tokens = model.decoder, torch.randint(4, 20, (12,))
    embedded = [torch.zeros(4)] * 5 + list(decoder.embed_tokens.weight[tokens])
    windows = torch.stack([torch.cat(embedded[start : start + 6]) for start in range(12)])
    assert_close(
        model(tokens[None])[0][0], decoder.output_projection(decoder.second(decoder.window.taps(windows).relu()).relu())
    )


def test_the_cslm_preset_has_the_papers_size():
    decoder = build("--arch cslm").decoder
    assert (decoder.window.taps.weight.shape, decoder.second.weight.shape) == ((1536, 6 * 512), (1024, 1536))
