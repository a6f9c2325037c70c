"""SimCut against the paper's loss, written with torch's own cross-entropy and KL divergence."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from support.building import SIZE, TASK, build, gradients, loss_of, make_batch, shake
from support.commands import BYTENET
from torch import nn
from torch.testing import assert_close

from gtrans_plugin.criterions import FusedProbabilityCriterion
from gtrans_plugin.errors import InputError
from gtrans_plugin.nn.cutoff import cutting_second_half

SMOOTHING = 0.1 * 20 / 19  # fairseq's 0.1 over 20 words, as torch counts it
RATE = 0.3


def naive(model, batch, alpha, weighted):
    """Runs the two passes apart. A cut token is looked up like any other, and its vector is then overwritten."""
    inputs, real = batch["net_input"], batch["target"] != 1
    target = batch["target"][real]
    if weighted:
        features, extra = model(**inputs, features_only=True)
        parts = list(zip(extra["log_weights"].exp(), features @ extra["projection"].T, strict=True))
    else:
        parts = [(1, model(**inputs)[0])]
    loss = sum(
        weight * F.cross_entropy(part[real], target, reduction="sum", label_smoothing=SMOOTHING)
        for weight, part in parts
    )
    whole = model(**inputs)[0][real].log_softmax(-1)

    def cut(module, tokens, words):
        draws = torch.rand(2 * len(words), words.size(1))[len(words) :]
        return words.masked_fill(draws[..., None] < RATE, 0)

    tables = {module for name, module in model.named_modules() if name.endswith("embed_tokens")}
    for table in filter(lambda module: isinstance(module, nn.Embedding), tables):
        table.register_forward_hook(cut)
    divergence = F.kl_div(model(**inputs)[0][real].log_softmax(-1), whole, reduction="sum", log_target=True)
    assert divergence > 1e-3
    return loss + alpha * divergence


@pytest.mark.parametrize(
    ("flags", "group_loss"),
    [
        (f"--arch gtrans_v2_tiny {SIZE} --share-all-embeddings --source-fusion lexical", "weighted"),
        (f"--arch gtrans_tiny {SIZE}", "weighted"),
        (f"--arch gtrans_tiny {SIZE} --group-mix logit", "mixture"),
        ("--arch gru_encdec_tiny --hidden-dim 8 --dropout 0", "weighted"),
        (BYTENET, "weighted"),
        (f"--arch transformer {SIZE}", "mixture"),
    ],
)
def test_loss_and_gradients(flags, group_loss):
    model, batch = shake(build(flags)).train(), make_batch()
    twin = copy.deepcopy(model)
    torch.manual_seed(3)
    ours = loss_of(model, batch, simcut_alpha=3, simcut_rate=RATE, group_loss=group_loss)
    torch.manual_seed(3)
    expected = naive(twin, batch, 3, group_loss == "weighted")
    assert_close(ours, expected, atol=1e-3, rtol=1e-5)
    assert_close(gradients(model, ours), gradients(twin, expected), atol=5e-4, rtol=1e-3)
    assert loss_of(model.eval(), batch, simcut_alpha=3) == loss_of(model, batch)


def test_a_thread_cuts_only_its_own_pass():
    model, tokens = build(f"--arch gtrans_tiny {SIZE}"), torch.full((2, 200), 5)
    with cutting_second_half(model, RATE), ThreadPoolExecutor(1) as other:
        assert other.submit(model.encoder.embed_tokens, tokens).result().all()
        kept = model.encoder.embed_tokens(tokens).all(dim=2).float().mean(dim=1)
    assert kept.tolist() == [1, pytest.approx(1 - RATE, abs=0.1)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"simcut_alpha": -1}, "--simcut-alpha must be"),
        ({"simcut_alpha": 1, "simcut_rate": 1}, "--simcut-rate must be"),
        ({"simcut_rate": 0.1}, "no use without"),
        ({"simcut_alpha": 1, "rdrop_alpha": 1}, "give one of them"),
    ],
)
def test_mistakes(options, message):
    with pytest.raises(InputError, match=message):
        FusedProbabilityCriterion(TASK, **options)
