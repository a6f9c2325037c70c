"""The paths that save operators: each gives what the plain formula does, and none passes over another plugin's code."""

import copy
from argparse import Namespace

import pytest
import torch
import torch.nn.functional as F
from fairseq.dataclass.configs import EMAConfig
from fairseq.models.ema import EMA
from support.building import SIZE, TASK, build, gradients, loss_of, make_batch, shake
from torch import nn
from torch.testing import assert_close

from gtrans_plugin.nn.dropout import Dropout
from gtrans_plugin.nn.fusion import STACKED_LAYERS, ChannelFusion
from gtrans_plugin.nn.heads import rotate_and_mix
from gtrans_plugin.nn.layers import swiglu
from gtrans_plugin.nn.loss import fused_loss
from gtrans_plugin.nn.objectives import Objective
from gtrans_plugin.nn.positions import Rotations
from gtrans_plugin.optim.muon import _orthogonalise
from gtrans_plugin.store.checkpoint import UNUSED_COPY

V2 = f"--arch gtrans_v2_tiny {SIZE} --encoder-layers 3 --decoder-layers 3 --share-all-embeddings"
PRECISIONS = [(torch.float64, 1e-6), (torch.bfloat16, 0.03), (torch.half, 0.004)]


def assert_same_with_gradients(ours, naive, inputs, dtype, share):
    """`naive` runs in float64. Each output and each gradient may be off by `share` of its norm."""
    results = []
    for function, precision in ((ours, dtype), (naive, torch.float64)):
        given = [one.to(dtype).to(precision).requires_grad_() for one in inputs]
        outputs = function(*given)
        total = sum((one.double().flatten() * torch.arange(one.numel()).cos()).sum() for one in outputs)
        results.append([*outputs, *torch.autograd.grad(total, given)])
    for found, wanted in zip(*results, strict=True):
        assert found.shape == wanted.shape and (found.double() - wanted).norm() <= share * wanted.norm()


@pytest.fixture(params=["cpu", "as on a gpu"])
def branches(request, monkeypatch):
    if request.param != "cpu":
        monkeypatch.setattr(torch.Tensor, "is_cpu", False)


@pytest.mark.parametrize("mixes", [False, True])
@pytest.mark.parametrize(("dtype", "share"), PRECISIONS)
def test_rotating_and_mixing(dtype, share, mixes, branches):
    positions = torch.tensor([[0, 1, 2, 3], [5, 9, 2, 7]])
    angles = positions[:, :, None, None, None] / 100 ** (torch.arange(3) / 3)

    def naive(parts, first=0, gate=0):
        turned = torch.complex(*parts[:, :, :2].chunk(2, dim=-1)) * torch.exp(1j * angles)
        return torch.cat([turned.real, turned.imag], dim=-1), (1 - gate) * parts[:, :, 2] + gate * first

    def ours(parts, first=None, gate=None):
        return rotate_and_mix(parts, Rotations(10, 6)(positions), first, gate)

    torch.manual_seed(1)
    inputs = [torch.randn(2, 4, 3, 5, 6), torch.randn(2, 4, 5, 6), torch.tensor(0.3)]
    assert_same_with_gradients(ours, naive, inputs[: 3 if mixes else 1], dtype, share)


@pytest.mark.parametrize(("dtype", "share"), PRECISIONS)
def test_swiglu(dtype, share):
    def naive(x):
        return [x[..., :5] / (1 + (-x[..., :5]).exp()) * x[..., 5:]]

    assert_same_with_gradients(lambda x: [swiglu(x)], naive, [3 * torch.randn(2, 4, 10)], dtype, share)


@pytest.mark.parametrize("layers", [1, STACKED_LAYERS - 1, STACKED_LAYERS, 2 * STACKED_LAYERS + 1])
def test_channels_of_any_depth(layers):
    fusion, terms = shake(ChannelFusion(layers, 1, 4)), torch.randn(layers + 1, 2, 3, 4)
    wanted = sum(weights * term for weights, term in zip(fusion.weights, terms, strict=True))
    assert_close(fusion(iter(terms[1:]), embedded=terms[0])[0], wanted)


@pytest.mark.parametrize(("dtype", "share"), PRECISIONS)
def test_the_loss_of_one_group(dtype, share, branches):
    torch.manual_seed(1)
    target, objective = torch.randint(30, (9,)), Objective(smoothing=0.1)

    def ours(features, projection):
        alone = torch.zeros(1, dtype=torch.promote_types(dtype, torch.float32))
        return fused_loss(features[None], projection, alone, target, objective, chunk_tokens=4)[:1]

    def naive(features, projection):
        return [F.cross_entropy(features @ projection.T, target, reduction="sum", label_smoothing=0.1 * 30 / 29)]

    assert_same_with_gradients(ours, naive, [torch.randn(9, 8), torch.randn(30, 8)], dtype, share)


@pytest.mark.parametrize("rate", [1e-7, 0.1, 0.9])
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.half])
def test_dropout_in_half_precision_has_the_mask_of_fp32(dtype, rate):
    masks = []
    for precision in (dtype, torch.float32):
        torch.manual_seed(1)
        masks.append(Dropout(rate)(torch.ones(7, 143, dtype=precision)))
    assert torch.equal(masks[0], masks[1].to(dtype))


@pytest.mark.parametrize("shape", [(4, 9), (9, 4)])
def test_muons_updates_are_laid_out_as_the_weights_are(shape):
    assert _orthogonalise(torch.randn(3, *shape), (3.4, -4.8, 2.0), 5, 1e-7).is_contiguous()


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def replace(owner, name):
    old = getattr(owner, name)
    setattr(owner, name, Doubled(old.in_features, old.out_features))
    getattr(owner, name).load_state_dict(old.state_dict())


def hook(owner, name):
    getattr(owner, name).register_forward_hook(lambda module, inputs, output: 2 * output)


def patch(owner, name):
    module = getattr(owner, name)
    module.forward = lambda x: 2 * F.linear(x, module.weight, module.bias)


@pytest.mark.parametrize("double", [replace, hook, patch])
@pytest.mark.parametrize(
    "path", ["encoder.layers.0.self_attn.v_proj", "decoder.layers.1.encoder_attn.v_proj", "decoder.layers.2.fc1"]
)
def test_an_altered_linear_layer_is_called_in_training_and_in_the_search(path, double):
    torch.manual_seed(1)
    model, batch = shake(build(V2)), make_batch(4)
    before, twin = loss_of(model, batch), copy.deepcopy(model)
    for weight in twin.get_submodule(path).parameters():
        weight.data *= 2
    owner, _, name = path.rpartition(".")
    double(model.get_submodule(owner), name)

    def behaviour(one):
        results = TASK.build_generator([one], Namespace(beam=2, max_len_b=3)).generate([one], batch)
        return [best["positional_scores"] for best, *_ in results], loss_of(one.train(), batch)

    assert_close(behaviour(model), behaviour(twin))
    assert abs(loss_of(model, batch) - before) > 1e-3


@pytest.mark.parametrize("flags", ["", "--checkpoint-activations"])
def test_the_gradients_are_the_same_with_each_module_called_apart(flags):
    torch.manual_seed(1)
    model, batch, called = shake(build(f"{V2} {flags}")).double().train(), make_batch(), set()
    joined = gradients(model, loss_of(model, batch))
    with nn.modules.module.register_module_forward_pre_hook(lambda module, _: called.add(module)):
        assert_close(gradients(model, loss_of(model, batch)), joined, atol=1e-4, rtol=1e-4)  # fairseq's softmax is fp32
    assert called >= {one for one in model.modules() if isinstance(one, nn.Linear)}


def test_a_first_layer_that_is_skipped_still_gives_its_values(monkeypatch):
    model, batch = shake(build(f"{V2} --encoder-layerdrop 0.5")), make_batch()
    twin = copy.deepcopy(model)
    for last in (twin.encoder.layers[0].self_attn.out_proj, twin.encoder.layers[0].fc2):
        last.weight.data.zero_(), last.bias.data.zero_()
    monkeypatch.setattr(torch, "rand", lambda *_, **__: torch.tensor([0.0, 1, 1]))
    assert_close(loss_of(model.train(), batch), loss_of(twin, batch))


@pytest.mark.parametrize(("in_fp32", "skipped"), [(False, []), (True, []), (False, ["decoder.layers.0.fc1.bias"])])
@pytest.mark.parametrize("flags", [V2, f"--arch transformer {SIZE} --encoder-layers 1 --decoder-layers 1"])
def test_the_moving_average_follows_its_formula(flags, in_fp32, skipped):
    model = build(flags)
    average = EMA(model, EMAConfig(ema_decay=0.8, ema_start_update=2, ema_fp32=in_fp32), skip_keys=set(skipped))
    history = []
    for update in (1, 2, 3):
        average.step(shake(model), update)
        history.append({name: weight.detach().clone() for name, weight in model.named_parameters()})
    wanted = {name: 0.64 * history[0][name] + 0.16 * history[1][name] + 0.2 * history[2][name] for name in history[0]}
    wanted |= {name: history[2][name] for name in skipped}
    for name, found in average.get_model().named_parameters():
        assert UNUSED_COPY.search(name) or torch.allclose(found, wanted[name], atol=1e-6), name
