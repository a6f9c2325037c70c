"""Admin's residual rule, and when and how its shortcut weights are set. test_ranks.py has two ranks' profile."""

import math

import pytest
import torch
from support import naive_gtrans as naive
from support.building import SIZE, build, collate, gradients, log_probs, loss_of, make_batch, make_pairs, shake
from support.commands import SMALL, train
from torch.testing import assert_close

from gtrans_plugin.models import transformer
from gtrans_plugin.store.checkpoint import read_checkpoint

ADMIN = f"--arch admin_tiny {SIZE}"


def omegas(stack):
    return [rule.omega for rule in stack.admin_rules()]


def starts(weights):
    """Of every sublayer but each stack's first, which profiling leaves at 1."""
    later = [name for name in weights if name.endswith("omega_start") and ".layers.0.self_attn" not in name]
    return torch.stack([weights[name] for name in later]).float()


def stock_twin(ours):
    stock = build(f"--arch transformer {SIZE}")
    stock.load_state_dict(stock.state_dict() | {k: v for k, v in ours.state_dict().items() if "omega" not in k})
    return stock


def test_profiled_values_equal_a_naive_computation():
    ours, pairs = build(f"{ADMIN} --dropout 0.3"), make_pairs(9)
    stock = stock_twin(ours)
    seen = {"encoder": {}, "decoder": {}}
    for side, values in seen.items():

        def record(index, branch, shortcut, values=values):
            if index == 0:
                values.setdefault(0, []).append(shortcut.flatten())
            values.setdefault(index + 1, []).append(branch.flatten())
            return branch + shortcut

        naive.on_each_residual(getattr(stock, side), record)
    for pair in pairs:  # one at a time, so there is no padding to leave out
        log_probs(stock, collate([pair]))

    loss_of(ours.train(), collate(pairs))
    for side, values in seen.items():
        variances = [torch.cat(parts).var(correction=0).item() for parts in values.values()]
        expected = [1.0] + [math.sqrt(sum(variances[:i])) for i in range(2, len(variances))]
        assert [omega.mean().item() for omega in omegas(getattr(ours, side))] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("start", ["profile", "analytic"])
def test_the_rule_equals_the_naive_form(start):
    ours, batch = build(f"{ADMIN} --admin-init {start}"), make_batch()
    loss_of(ours.train(), batch)
    stock = stock_twin(shake(ours))
    for side in ("encoder", "decoder"):
        weights = omegas(getattr(ours, side))
        naive.on_each_residual(getattr(stock, side), lambda i, branch, x, w=weights: w[i] * x + branch)
    assert_close(log_probs(ours, batch), log_probs(stock, batch), atol=1e-5, rtol=1e-5)


def test_analytic_values_follow_the_formula_and_are_never_profiled():
    model = build(f"{ADMIN} --admin-init analytic --admin-fixed")
    loss_of(model.train(), make_batch())
    for stack, n in ((model.encoder, 10), (model.decoder, 15)):
        expected = [math.sqrt((n + 1) / math.log(n + 1) - 1)] * n
        assert [omega.item() for omega in omegas(stack)] == pytest.approx(expected)
    assert not [name for name, _ in model.named_parameters() if "omega" in name]


def test_profiling_happens_once_and_only_in_training():
    model = build(ADMIN)
    loss_of(model, make_batch())
    assert (starts(model.state_dict()) == 1).all()
    model.load_state_dict(model.state_dict())  # a state from before the profile does not prevent it
    loss_of(model.train(), make_batch())
    profiled = starts(model.state_dict())
    assert (profiled > 1).all()

    resumed = build(ADMIN)
    resumed.load_state_dict(model.state_dict())
    for later in (model, resumed.train()):
        loss_of(later, make_batch())
        assert torch.equal(starts(later.state_dict()), profiled)


def test_profiling_reads_a_limited_number_of_tokens(monkeypatch):
    monkeypatch.setattr(transformer, "PROFILED_TOKENS", 21)
    pairs = sorted(make_pairs(40), key=lambda pair: -len(pair[0]))
    batch, whole, part = collate(pairs), build(ADMIN), build(ADMIN)
    part.load_state_dict(whole.state_dict())
    loss_of(whole.train(), batch)
    loss_of(part.train(), collate([pairs[index] for index in batch["id"][:3].tolist()]))
    assert_close(starts(whole.state_dict()), starts(part.state_dict()))


def test_the_first_update_under_autocast_reaches_every_weight():
    model = build(ADMIN).train()
    with torch.autocast("cpu"):
        loss = loss_of(model, make_batch())
    assert len(gradients(model, loss)) == len(list(model.parameters()))


@pytest.mark.parametrize("flag", ["--restore-file", "--finetune-from-model"])
@pytest.mark.slow
def test_resuming_and_fine_tuning_keep_the_profile(data, admin_checkpoint, tmp_path, flag):
    before = read_checkpoint(admin_checkpoint)
    updates = before["optimizer_history"][-1]["num_updates"] + 1 if flag == "--restore-file" else 1
    result = train(
        data,
        tmp_path,
        "--arch admin_tiny",
        SMALL,
        flag,
        admin_checkpoint,
        "--max-update",
        updates,
        "--disable-validation",
    )
    assert "profiled" not in result.out + result.err
    assert (starts(before["model"]) > 1).all()
    assert torch.equal(starts(read_checkpoint(tmp_path / "checkpoint_last.pt")["model"]), starts(before["model"]))


@pytest.mark.parametrize(
    "flags",
    [
        "--fp16 --fp16-no-flatten-grads --fp16-init-scale 1",
        "--criterion label_smoothed_cross_entropy",
        "--task translation_multi_simple_epoch --lang-pairs de-en",
    ],
)
@pytest.mark.slow
def test_profiling_happens_by_itself(data, tmp_path, flags):
    result = train(
        data, tmp_path, "--arch admin_tiny", SMALL, flags, "--max-update 2 --disable-validation --max-tokens 200"
    )
    assert (result.out + result.err).count("profiled Admin") == 1
    assert (starts(read_checkpoint(tmp_path / "checkpoint_last.pt")["model"]) > 1.05).all()


@pytest.mark.parametrize(
    ("flags", "start"),
    [
        ("admin_tiny", "profile"),
        ("admin_tiny --decoder-layers 5", "profile"),
        ("admin_tiny --decoder-layers 6", "analytic"),
        ("admin_tiny --encoder-layers 24 --decoder-layers 18", "analytic"),
        ("gtrans_tiny --residual admin --encoder-layers 24 --decoder-layers 18", "analytic"),
        ("admin_iwslt_de_en", "analytic"),
        ("admin_base", "analytic"),
        ("admin_deep", "analytic"),
        ("admin_deep --admin-init profile", "profile"),
        ("admin_tiny --admin-init analytic", "analytic"),
    ],
)
def test_the_analytic_start_is_the_default_from_six_layers(flags, start):
    model = build(f"--arch {flags} --encoder-embed-dim 8 --encoder-ffn-embed-dim 8")
    assert (model.config.admin_init, model.needs_profile) == (start, start == "profile")
    assert (starts(model.state_dict()) > 1).all() == (start == "analytic")


def test_a_stored_profile_is_kept_where_the_default_is_now_analytic():
    stored, batch = build(f"{ADMIN} --encoder-layers 6 --admin-init profile").train(), make_batch()
    expected = loss_of(stored, batch)
    resumed = build(f"{ADMIN} --encoder-layers 6").train()
    resumed.load_state_dict(stored.state_dict())
    assert resumed.config.weight_settings() == stored.config.weight_settings()
    assert torch.equal(loss_of(resumed, batch), expected)
