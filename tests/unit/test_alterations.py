"""What runs is what the user wrote: no fast path passes over a subclass, a patch or a hook."""

import copy
from argparse import Namespace

import pytest
import torch
from fairseq.models import ARCH_MODEL_REGISTRY
from support.building import TASK, build, collate, gradients, log_probs, loss_of, make_batch, make_pairs, shake
from torch import nn
from torch.testing import assert_close

from gtrans_plugin.contract.cases import small
from gtrans_plugin.criterions.whole_forward import can_fuse_loss
from gtrans_plugin.models.generator import FastGenerator, can_search_fast
from gtrans_plugin.nn.alterations import altered_parts

TWO = "--encoder-layers 2 --decoder-layers 2"
GROUPS, V2 = small(f"gtrans_tiny {TWO} --decoder-group-layers 1"), small(f"gtrans_v2_tiny {TWO}")
BYTENET, GRU = small(f"bytenet_tiny {TWO}"), small("gru_encdec_tiny")


def changed(output):
    """Changes each number of a module's first tensor, in a way that no LayerNorm undoes."""
    if isinstance(output, dict):
        return output | {"encoder_out": [output["encoder_out"][0].flip(-1)]}
    if isinstance(output, tuple):
        return changed(output[0]), *output[1:]
    return output * (1 + output.tanh())


def subclass(module, method):
    def altered(self, *args, **kwargs):
        return changed(getattr(kind, method)(self, *args, **kwargs))

    kind = type(module)
    module.__class__ = type("Altered", (kind,), {method: altered, "__module__": __name__})


def hook(module, _method):
    module.register_forward_hook(lambda _module, _inputs, output: changed(output))


def assert_training_and_search_follow(model, generator=None):
    """Both must agree with the model's own `forward` and `get_normalized_probs`."""
    pairs = make_pairs(3)
    batch, generator = collate(pairs), generator or TASK.build_generator([model], Namespace(beam=2, max_len_b=3))

    def of_targets(batch):
        return log_probs(model, batch).gather(1, batch["target"][batch["target"] != 1][:, None]).squeeze(1)

    for index, found in zip(batch["id"].tolist(), generator.generate([model], batch), strict=True):
        again = collate([(pairs[index][0], found[-1]["tokens"])])
        assert_close(found[-1]["positional_scores"], of_targets(again), atol=1e-4, rtol=1e-4)
    found = gradients(model.train(), loss_of(model, batch, label_smoothing=0, group_loss="mixture"))
    assert_close(found, gradients(model, -of_targets(batch).sum()), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(
    ("flags", "path", "method", "alter", "stays_fast"),
    [
        (V2, "", "get_normalized_probs", subclass, False),
        (V2, "encoder", "forward", hook, False),
        (V2, "decoder", "forward", hook, False),
        (V2, "decoder", "output_layer", subclass, False),
        (V2, "decoder.output_projection", "forward", hook, False),
        (V2, "decoder.layers.1.self_attn", "weights", subclass, False),
        (V2, "decoder.layers.0.encoder_attn", "keys_and_values", subclass, False),
        (V2, "encoder.layers.0.self_attn", "weights", subclass, True),
        (V2, "encoder.layers.0.self_attn.dropout", "forward", hook, True),
        (V2, "decoder.layers.1.final_layer_norm", "enter", subclass, True),
        (V2, "decoder.fusion", "forward", hook, True),
        (GROUPS, "decoder.mixer", "forward", subclass, False),
        (GROUPS, "decoder.output_projection", "forward", subclass, False),
        (BYTENET, "encoder.stack.blocks.0.dilated.taps", "forward", hook, True),
        (BYTENET, "decoder.stack.blocks.1.dilated.taps", "forward", subclass, False),
    ],
    ids=lambda value: value.split()[1] if str(value).startswith("--") else None,
)
def test_an_altered_part_is_called(flags, path, method, alter, stays_fast):
    model, batch = shake(build(flags)), make_batch()
    before = log_probs(model, batch), loss_of(model, batch)
    if method == "get_normalized_probs":
        model.get_normalized_probs = lambda output, log_probs, sample=None: changed(output[0]).log_softmax(-1)
    else:
        alter(model.get_submodule(path), method)
    assert not torch.allclose(log_probs(model, batch), before[0], atol=1e-4) and loss_of(model, batch) != before[1]
    assert can_search_fast(model) == stays_fast
    assert_training_and_search_follow(model)


@pytest.mark.parametrize("flags", [V2, GRU], ids=["Transformer", "GRU"])
@pytest.mark.parametrize("wraps", [False, True], ids=["bias", "no matrix"])
def test_another_output_layer_is_trained(flags, wraps):
    model = shake(build(flags))
    model.decoder.output_projection.bias = nn.Parameter(torch.randn(len(TASK.target_dictionary)))
    if wraps:
        model.decoder.output_projection = nn.Sequential(model.decoder.output_projection, nn.Tanh())
    assert_training_and_search_follow(model)


@pytest.mark.parametrize("path", ["decoder.layers.0.fc1", "decoder"])
def test_a_hook_that_comes_after_the_first_search_is_called(path):
    model = shake(build(V2))
    generator, model._is_generation_fast = TASK.build_generator([model], Namespace(beam=2, max_len_b=3)), True
    generator.generate([model], make_batch())
    hook(model.get_submodule(path), "forward")
    assert isinstance(generator, FastGenerator)
    assert_training_and_search_follow(model, generator)


@pytest.mark.parametrize("mix", ["probability", "logit"])
@pytest.mark.parametrize("options", [{}, {"group_loss": "mixture"}, {"rdrop_alpha": 2}, {"simcut_alpha": 2}])
def test_a_hook_that_only_watches_changes_no_loss(mix, options):
    model, batch = shake(build(f"{GROUPS} --group-mix {mix} --dropout 0.1")).train(), make_batch()
    watched, found = copy.deepcopy(model), []
    watched.register_forward_hook(lambda *_: None)
    for one in (model, watched):
        torch.manual_seed(1)
        found.append([loss := loss_of(one, batch, **options), gradients(one, loss)])
    assert can_fuse_loss(model) and not can_fuse_loss(watched)
    assert_close(*found, atol=1e-3, rtol=1e-4)


def test_our_own_models_take_every_fast_path():
    families = {kind: name for name, kind in ARCH_MODEL_REGISTRY.items() if kind.__module__.startswith("gtrans_plugin")}
    for case in [*families.values(), "bytenet_tiny --recurrent both", "gru_encdec_tiny --gru-cell torch"]:
        model = build(small(case))
        model.make_generation_fast_()
        assert not altered_parts(model) and can_fuse_loss(model), case
        assert can_search_fast(model) == hasattr(model, "encoder"), case


@pytest.mark.parametrize(("name", "is_altered"), [("smart_apply", False), ("get_parameter", True)])
def test_a_method_that_a_library_adds_to_every_module_alters_none(name, is_altered, monkeypatch):
    monkeypatch.setattr(nn.Module, name, lambda self: None, raising=False)
    unseen = type("Unseen", (nn.Identity,), {"__module__": "torch.nn"})
    assert bool(altered_parts(unseen())) == is_altered
