"""Our models and losses against fairseq's Transformer, and against the naive form of the equations."""

import math

import pytest
import torch
from fairseq.criterions.label_smoothed_cross_entropy import LabelSmoothedCrossEntropyCriterion
from hypothesis import given
from hypothesis import strategies as st
from support import naive_gtrans as naive
from support.building import SIZE, TASK, build, gradients, log_probs, loss_of, make_batch, parse, shake
from torch.testing import assert_close

from gtrans_plugin.criterions import FusedProbabilityCriterion
from gtrans_plugin.nn.attention import additive_mask, causal_mask
from gtrans_plugin.nn.dropout import Dropout
from gtrans_plugin.nn.loss import fused_loss
from gtrans_plugin.nn.objectives import Objective

NO_FUSION = "--arch gtrans_tiny --encoder-group-type none --decoder-group-type none"
CLOSE = {"atol": 1e-4, "rtol": 1e-4}


@pytest.mark.parametrize(
    "flags",
    [
        "",
        "--share-all-embeddings --activation-fn gelu",
        "--share-decoder-input-output-embed --decoder-embed-dim 24 --decoder-ffn-embed-dim 8",
        "--encoder-learned-pos --decoder-learned-pos --layernorm-embedding --no-scale-embedding",
        "--encoder-embed-dim 15 --encoder-attention-heads 3 --decoder-attention-heads 5",
        "--residual pre",
    ],
)
def test_without_fusion_it_is_fairseqs_transformer(flags):
    stock_flags = flags.replace("--residual pre", "--encoder-normalize-before --decoder-normalize-before")
    stock = shake(build(f"--arch transformer {SIZE} {stock_flags}"))
    ours = build(f"{NO_FUSION} {SIZE} {flags}")
    ours.load_state_dict(stock.state_dict(), strict=True)
    inputs = make_batch()["net_input"]
    (logits, extra), (stock_logits, stock_extra) = ours(**inputs), stock(**inputs)
    assert_close(logits, stock_logits, atol=1e-5, rtol=1e-5)
    assert_close(extra["attn"], stock_extra["attn"])


def test_weights_start_with_fairseqs_distributions():
    size = "--encoder-layers 1 --decoder-layers 1 --encoder-embed-dim 512 --encoder-ffn-embed-dim 512"
    stock = build(f"--arch transformer {size}").state_dict()
    for name, value in build(f"{NO_FUSION} {size}").state_dict().items():
        assert_close(value.std(), stock[name].std(), rtol=0.1, atol=0, msg=name)


def naive_twin(ours, flags):
    args = parse(f"--arch naive_gtrans {SIZE}")
    names = ["encoder_group_type", "decoder_group_type", "encoder_group_layers", "decoder_group_layers", "group_mix"]
    vars(args).update({name: getattr(ours.config, name) for name in names})
    if "--softmax-temperature" in flags:
        args.softmax_temperature = ours.config.softmax_temperature
    twin = TASK.build_model(args).eval()
    weights = {naive.naive_name(name): value for name, value in ours.state_dict().items()}
    twin.load_state_dict(twin.state_dict() | weights)
    return twin


@pytest.mark.parametrize("group_loss", ["weighted", "mixture"])
@pytest.mark.parametrize(
    "flags",
    [
        "",  # five layers in groups of two: the last is short
        "--group-mix logit",
        "--encoder-group-layers 3 --decoder-group-layers 1 --softmax-temperature 2",
        "--encoder-group-layers 9 --decoder-group-layers 9",
        "--encoder-group-type dense --decoder-group-type sparse",
        "--encoder-group-type none",
        "--decoder-group-type none",
        "--checkpoint-activations",
    ],
)
def test_fusion_losses_and_gradients_equal_the_naive_form(flags, group_loss):
    ours = shake(build(f"--arch gtrans_tiny {SIZE} {flags}")).train()
    twin, batch = naive_twin(ours, flags), make_batch()
    assert_close(log_probs(ours, batch), log_probs(twin, batch), **CLOSE)

    logits, psi, target = naive.group_logits(twin, batch["net_input"]), twin.decoder.psi(), batch["target"]
    expected, nll = naive.cross_entropy(twin.decoder.prediction(logits), target, 0.1)
    if group_loss == "weighted":
        expected = naive.weighted_loss(logits, psi, target, 0.1)[0]

    criterion = FusedProbabilityCriterion(TASK, 0.1, group_loss)
    with torch.no_grad():
        validation_log = criterion(ours, batch)[2]
    loss, _, training_log = criterion(ours, batch)
    training_nll = nll
    if group_loss == "weighted":  # training logs the probability mix's, which costs nothing
        mixed = sum(weight * z.softmax(-1) for weight, z in zip(psi, logits, strict=True))
        training_nll = naive.cross_entropy(mixed.log(), target, 0)[1]
    for log, logged_nll in ((training_log, training_nll), (validation_log, nll)):
        assert_close((log["loss"], log["nll_loss"]), (expected, logged_nll))
        for k in range(len(psi) if len(psi) > 1 else 0):
            assert_close(log[f"group{k + 1}_weight"] / log["ntokens"], psi[k])
            assert_close(log[f"group{k + 1}_loss"], naive.cross_entropy(logits[k].log_softmax(-1), target, 0)[1])

    found, wanted = gradients(ours, 3 * loss), gradients(twin, 3 * expected)
    assert len(found) == len(list(ours.parameters()))
    assert_close(found, {name: wanted[naive.naive_name(name)] for name in found}, atol=5e-4, rtol=1e-3)


@given(
    groups=st.integers(1, 4),
    tokens=st.integers(1, 9),
    chunk=st.integers(1, 10),
    kind=st.sampled_from(["weighted", "mixture"]),
    smoothing=st.sampled_from([0.0, 0.2]),
    scale=st.sampled_from([1.0, 30.0]),
)
def test_chunks_change_nothing(groups, tokens, chunk, kind, smoothing, scale):
    torch.manual_seed(0)
    shapes = [(groups, tokens, 3), (7, 3), (groups,)]
    features, projection, u = inputs = [torch.randn(s, dtype=torch.float64, requires_grad=True) for s in shapes]
    target = torch.randint(2, 7, (tokens,))

    logits, psi = list(scale * features @ projection.T), u.softmax(0)
    if kind == "weighted":
        expected = naive.weighted_loss(logits, psi, target, smoothing)[0]
    else:
        mixed = sum(weight * z.softmax(-1) for weight, z in zip(psi, logits, strict=True))
        expected = naive.cross_entropy(mixed.log(), target, smoothing)[0]
    objective = Objective(kind, "probability", smoothing)
    loss = fused_loss(scale * features, projection, u.log_softmax(0), target, objective, chunk).loss
    assert_close(loss, expected)
    assert_close(torch.autograd.grad(loss, inputs), torch.autograd.grad(expected, inputs))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_precision_is_as_exact_as_the_naive_form(dtype):
    exact = [torch.randn(3, 64, 32), torch.randn(500, 32) / 2 + 0.2, torch.randn(3)]
    target = (exact[0][0] @ exact[1].T)[:, 2:].argmax(dim=1) + 2  # the first group is sure, where rounding hurts most

    def results(ours, dtype):
        features, projection, u = inputs = [x.clone().requires_grad_() for x in exact]
        features, projection = features.to(dtype), projection.to(dtype)
        if ours:
            loss = fused_loss(features, projection, u.log_softmax(0), target, Objective(smoothing=0.1), 20).loss
        else:
            loss = naive.weighted_loss(list((features @ projection.T).float()), u.softmax(0), target, 0.1)[0]
        return [loss, *torch.autograd.grad(loss, inputs)]

    for ours, plain, right in zip(
        results(True, dtype), results(False, dtype), results(False, torch.float32), strict=True
    ):
        assert (ours - right).norm() <= 1.5 * (plain - right).norm() + 1e-4 * right.norm()


def test_a_gpus_masks_are_aligned_once():
    real = torch.ones(3, 21, dtype=torch.bool, device="meta")
    for mask in (causal_mask(real, torch.bfloat16), additive_mask(real[:, None], torch.bfloat16)):
        assert mask.size(3) == 21 and [stride % 16 for stride in mask.stride()] == [0, 0, 0, 1]


def test_a_stock_criterion_on_gtrans_is_the_mixture_loss():
    model, batch = shake(build(f"--arch gtrans_tiny {SIZE}")), make_batch()
    stock = LabelSmoothedCrossEntropyCriterion(TASK, sentence_avg=False, label_smoothing=0.1)(model, batch)[0]
    ours = loss_of(model, batch, group_loss="mixture")
    assert_close(ours, stock)
    assert_close(gradients(model, ours), gradients(model, stock), **CLOSE)


@pytest.mark.parametrize("flags", [f"--arch transformer {SIZE}", f"--arch admin_tiny {SIZE}", "--arch lstm"])
def test_our_criterion_on_a_model_without_groups_is_the_stock_one(flags):
    model, batch = build(flags), make_batch()
    stock, stock_size, stock_log = LabelSmoothedCrossEntropyCriterion(TASK, True, 0.1)(model, batch)
    ours, size, log = FusedProbabilityCriterion(TASK, 0.1, sentence_avg=True)(model, batch)
    assert size == stock_size
    assert_close(log, stock_log)
    assert_close(gradients(model, ours), gradients(model, stock), **CLOSE)


def test_recomputed_layers_see_the_same_dropout():
    def run(flags):
        torch.manual_seed(0)
        model = build(f"--arch gtrans_tiny {SIZE} --dropout 0.3 --attention-dropout 0.2 {flags}").train()
        return gradients(model, loss_of(model, make_batch()))

    assert_close(run("--checkpoint-activations"), run(""))


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.9])
def test_dropout_drops_its_rate_independently_and_keeps_the_mean(rate):
    output = Dropout(rate)(torch.ones(250_001, 4))
    dropped = (output == 0).float()
    assert_close(dropped.mean(dim=0), torch.full((4,), rate), atol=0.004, rtol=0)
    assert_close(torch.corrcoef(dropped.T), torch.eye(4), atol=0.01, rtol=0)
    assert math.isclose(output.max(), 1 / (1 - rate), rel_tol=1e-4)
