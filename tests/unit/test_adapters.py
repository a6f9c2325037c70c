"""Adapters, new rows and freezing, against plain models that hold the same weights."""

import copy

import pytest
import torch
from support.building import build, gradients, log_probs, loss_of, make_batch, shake

from gtrans_plugin import InputError
from gtrans_plugin.models.tuning import restrict_training, tables_of
from gtrans_plugin.nn.adapters import adapters_in, merge_adapters
from gtrans_plugin.optim.adam import RelativeAdamW

SIZE = "--encoder-embed-dim 16 --encoder-ffn-embed-dim 24 --encoder-layers 2 --decoder-layers 2 --dropout 0"
MODELS = ["gtrans_tiny --decoder-group-layers 1", "gtrans_v2_tiny --share-all-embeddings"]


def tuned(architecture, flags):
    """Gives a model under these flags whose trained weights have moved, and a plain one as it was before."""
    model = shake(build(f"--arch {architecture} {SIZE} {flags}"))
    plain = copy.deepcopy(model)
    restrict_training(model, model.config)
    batch = make_batch()
    torch.testing.assert_close(log_probs(model, batch), log_probs(plain, batch))
    with torch.no_grad():
        for weight in filter(lambda one: one.requires_grad, model.parameters()):
            weight.add_(0.02 * torch.randn_like(weight))
    for table in tables_of(model) if model.config.new_rows else ():
        table.store_rows()
    return model, plain


@pytest.mark.parametrize("architecture", MODELS)
@pytest.mark.parametrize("options", [{}, {"label_smoothing": 0}, {"group_loss": "mixture"}, None])
def test_adapters_compute_and_learn_as_the_merged_weights_do(architecture, options):
    model, plain = tuned(architecture, "--lora 3 --new-rows 5")
    state, start, batch = model.state_dict(), copy.deepcopy(plain.state_dict()), make_batch(16)
    plain.load_state_dict(copy.deepcopy(state))
    torch.testing.assert_close(log_probs(model, batch), log_probs(plain, batch))

    def loss(one):  # None stands for a criterion that reads the logits
        return log_probs(one, batch)[:, -7:].sum() if options is None else loss_of(one, batch, **options)

    found, full = gradients(model, loss(model)), gradients(plain, loss(plain))
    assert found.keys() <= adapters_in(state).keys() and len(found) > 40
    for name, gradient in found.items():
        layer, _, kind = name.rpartition(".")
        whole, now = full[f"{layer}.weight"], plain.state_dict()[f"{layer}.weight"]
        if kind == "new_rows":
            expected = state[f"{layer}.row_scale"] * whole[-5:]
            assert torch.equal(now[:-5], start[f"{layer}.weight"][:-5])
        else:
            up, down, scale = (state[f"{layer}.lora_{part}"] for part in ("up", "down", "scale"))
            expected = scale * (whole @ down.T if kind == "lora_up" else up.T @ whole)
            torch.testing.assert_close(now, start[f"{layer}.weight"] + scale * up @ down)
        torch.testing.assert_close(gradient, expected, atol=1e-3, rtol=1e-3)


def test_adapters_of_another_rank_start_from_the_merged_weights():
    (model, _), (other, _), batch = (
        tuned(MODELS[1], "--lora 3 --new-rows 5"),
        tuned(MODELS[1], "--lora 2"),
        make_batch(),
    )
    other.load_state_dict(model.state_dict())
    torch.testing.assert_close(log_probs(other, batch), log_probs(model, batch))
    assert not adapters_in(merge_adapters(other.state_dict()))


@pytest.mark.parametrize(
    ("flags", "trained"),
    [
        ("--freeze-embeddings", {"encoder", "decoder"}),
        ("--freeze-encoder", {"tables", "decoder"}),
        ("--freeze-encoder --freeze-decoder", {"tables"}),
        ("--lora 2 --freeze-decoder", {"encoder"}),
    ],
)
def test_only_the_parts_that_are_not_frozen_learn(flags, trained):
    model, plain = tuned(MODELS[0], flags)
    plain.load_state_dict(model.state_dict())
    batch = make_batch()
    found, full = (gradients(one, loss_of(one, batch)) for one in (model, plain))
    is_table = ("embed_tokens", "output_projection")
    assert {"tables" if name.split(".")[1] in is_table else name.split(".")[0] for name in found} == trained
    torch.testing.assert_close(*({name: one[name] for name in found.keys() & full} for one in (found, full)))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--new-rows 2", "--new-rows has no effect"),
        ("--lora 2 --new-rows 21", "more than the 20 of the vocabulary"),
        ("--lora 2 --freeze-encoder --freeze-decoder", "nothing to train"),
    ],
)
def test_flags_that_cannot_work_are_refused(flags, message):
    with pytest.raises(InputError, match=message):
        tuned(MODELS[0], flags)


def test_relative_steps_are_adams_at_a_rate_of_each_tensors_own_over_a_restart():
    sizes = {32.0: 32.0, 0.25: 0.25, 0.26: 0.25, 0.0: 2**-6.5}
    ours, theirs = ([torch.full((3, 2), size, requires_grad=True) for size in sizes] for _ in range(2))
    groups = [{"params": [one], "lr": 0.5 * factor} for one, factor in zip(theirs, sizes.values(), strict=True)]
    naive, saved = torch.optim.AdamW(groups), None
    for _ in range(3):
        optimizer = RelativeAdamW(ours, lr=0.5, fused=True)
        if saved:
            optimizer.load_state_dict(saved)
        for one, other in zip(ours, theirs, strict=True):
            one.grad = other.grad = torch.randn(3, 2)
        optimizer.step()
        naive.step()
        saved = optimizer.state_dict()
    torch.testing.assert_close(ours, theirs)
