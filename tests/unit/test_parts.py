"""A plugin's own fusion, residual rule and attention, against their equations and under the contract."""

import math
import runpy

import pytest
import torch
from support.building import build, log_probs, make_batch, shake
from support.commands import ROOT
from support.exporting import gtrans, refusal
from torch.testing import assert_close

from gtrans_plugin import AttentionRule, Fusion, InputError, Place, ResidualRule, register_part
from gtrans_plugin.contract import cases
from gtrans_plugin.contract.cases import small
from gtrans_plugin.contract.checks import causality
from gtrans_plugin.models.generator import can_search_fast
from gtrans_plugin.models.parts import REGISTERED

TWO = "--encoder-layers 2 --decoder-layers 2"


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    for base in REGISTERED:
        monkeypatch.setitem(REGISTERED, base, {})


def run_the_manual():
    """Registers the example, and the parts that the manual spells out."""
    runpy.run_path(str(ROOT / "examples/depth_attention/__init__.py"))
    blocks = (ROOT / "docs/extend.md").read_text().split("```python\n")[1:]
    exec("\n".join(block.partition("```")[0] for block in blocks if "class DepthAttention" not in block), {})


def test_the_example_follows_its_equation():
    run_the_manual()
    fusion = shake(build(small(f"gtrans_v2_tiny {TWO} --encoder-group-type depth_attention"))).encoder.fusion
    states = torch.randn(3, 1, 1, 32)
    scores = [
        (h - h.mean()) / h.std(correction=0) @ fusion.query / math.sqrt(32) + prior
        for h, prior in zip(states[:, 0, 0], fusion.prior, strict=True)
    ]
    wanted = sum(score.exp() * h for score, h in zip(scores, states, strict=True)) / sum(map(torch.exp, scores))
    assert_close(fusion(iter(states[1:]), embedded=states[0])[0], wanted, atol=1e-4, rtol=1e-4)


def test_parts_that_spell_out_our_own_give_the_same_model():
    @register_part("my_pre")
    class Pre(ResidualRule):
        needs_final_norm = True

        def enter(self, x):
            return self.normalise(x)

        def forward(self, x, branch):
            return x + branch

    register_part("my_softmax")(AttentionRule)
    register_part("my_top")(Fusion)
    plain = f"gtrans_tiny {TWO} --interleaved-decoder --qk-norm --encoder-group-type"
    ours = shake(build(small(f"{plain} none --decoder-group-type none --residual pre")))
    theirs = build(small(f"{plain} my_top --decoder-group-type my_top --residual my_pre --attention-rule my_softmax"))
    theirs.load_state_dict(ours.state_dict())
    batch, layer = make_batch(), theirs.decoder.layers[1]
    assert_close(log_probs(theirs, batch), log_probs(ours, batch), atol=1e-5, rtol=1e-5)
    assert layer.encoder_attn.rule.place == Place(theirs.config, "decoder", 1, "cross-attention")
    assert [rule.place.sublayer for rule in layer.modules() if isinstance(rule, Pre)] == [
        *("self-attention", "feed-forward", "cross-attention", "feed-forward")
    ]


def test_the_manuals_parts_keep_the_contract(capsys):
    run_the_manual()
    parts = "--encoder-group-type depth_attention --decoder-group-type depth_attention --residual deepnorm"
    assert can_search_fast(build(small(f"gtrans_v2_tiny {TWO} {parts}")))
    gtrans("contract --cpu -- --arch gtrans_v2_tiny", TWO, parts, "--attention-rule nearby")
    assert capsys.readouterr().out.count("ok  ") == 12


def test_the_contract_names_what_a_part_breaks(capsys, monkeypatch):
    @register_part("peeking")
    class Peeking(Fusion):
        def __init__(self, place):
            super().__init__(place)
            self.forgotten = torch.nn.Parameter(torch.ones(1))

        def fuse(self, states):
            return states[-1] + states[0].mean(dim=1, keepdim=True) + torch.zeros(states.size(-1))

    monkeypatch.setattr(cases, "UPDATES", 1)
    assert "failed" in refusal("contract --cpu -- --arch gtrans_tiny", TWO, "--decoder-group-type peeking")
    report = capsys.readouterr().out
    for line in ("FAILED  No output depends on a later", "FAILED  Decoding step", "FAILED  It makes no tensor"):
        assert line in report
    assert "decoder.fusion.forgotten gets none" in report and "ok      Saving and loading" in report


def test_the_contract_finds_a_look_far_ahead():
    @register_part("far_ahead")
    class FarAhead(AttentionRule):
        def forward(self, queries, keys, mask):
            if (self.place.side, self.place.sublayer) == ("decoder", "self-attention"):
                positions = torch.arange(keys.size(2))
                mask = torch.where(positions - positions[-queries.size(2) :, None] > 128, 0.0, mask)
            return super().forward(queries, keys, mask)

    with pytest.raises(AssertionError, match=r"tokens from \d+ on change earlier outputs by up to"):
        causality("", shake(build(small(f"admin_tiny {TWO} --attention-rule far_ahead"))))


def test_mistakes_are_named():
    with pytest.raises(InputError, match="'pre' is taken"):
        register_part("pre")(ResidualRule)
    with pytest.raises(InputError, match="must derive from"):
        register_part("mine")(torch.nn.Linear)
    with pytest.raises(InputError, match="takes a name"):
        register_part(Fusion)
    register_part("mine")(Fusion)
    with pytest.raises(InputError, match="--encoder-group-layers has no effect with --encoder-group-type mine"):
        build("--arch gtrans_tiny --encoder-group-type mine --encoder-group-layers 2")
    assert "after --" in refusal("contract") and "give its --user-dir" in refusal("contract -- --arch mine")
