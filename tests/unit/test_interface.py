"""Our models take the arguments of fairseq's Transformer, and give what that model gives from the same weights."""

from argparse import Namespace

import pytest
import torch
from fairseq.criterions.label_smoothed_cross_entropy import LabelSmoothedCrossEntropyCriterion
from fairseq.criterions.label_smoothed_cross_entropy_with_alignment import (
    LabelSmoothedCrossEntropyCriterionWithAlignment,
)
from fairseq.data import LanguagePairDataset
from support.building import SIZE, TASK, build, gradients, log_probs, make_batch, make_pairs, parse, shake
from torch.testing import assert_close

from gtrans_plugin import InputError
from gtrans_plugin.criterions import FusedProbabilityCriterion

CLOSE = {"atol": 1e-4, "rtol": 1e-4}
V2 = f"--arch gtrans_v2_tiny {SIZE}"
BART = f"--arch bart_translation_tiny --source-layers 1 {SIZE}"
GRU = "--arch gru_encdec_tiny --embed-dim 8 --hidden-dim 8 --maxout-dim 8"
GUIDED = LabelSmoothedCrossEntropyCriterionWithAlignment(TASK, False, 0.1, alignment_lambda=0.5)


def twins(flags="", stock="transformer"):
    theirs, ours = (
        shake(build(f"--arch {stock} {SIZE} {flags}")),
        build(f"--arch admin_tiny --residual post {SIZE} {flags}"),
    )
    ours.load_state_dict(theirs.state_dict())
    return theirs.train(), ours.train()


def aligned_batch():
    sources, targets = zip(*make_pairs(6), strict=True)
    links = [torch.tensor([len(source) - 2, 0]) for source in sources]
    sizes, words = [[len(one) for one in side] for side in (sources, targets)], TASK.source_dictionary
    dataset = LanguagePairDataset(sources, sizes[0], words, targets, sizes[1], words, align_dataset=links)
    return dataset.collater([dataset[index] for index in range(6)])


def test_the_encoder_gives_fairseqs_states_from_given_embeddings():
    source, order = make_batch()["net_input"]["src_tokens"], torch.tensor([7, 7, 0, 3])
    given, real = torch.randn(*source.shape, 16), (source != 1)[order]
    theirs, ours = (
        model.encoder.reorder_encoder_out(model.encoder(source, None, True, given), order) for model in twins()
    )
    assert ours.keys() >= theirs.keys() and len(ours["encoder_states"]) == 6
    for name in ("encoder_out", "encoder_states"):
        assert_close([x[real.T] for x in ours[name]], [x[real.T] for x in theirs[name]], **CLOSE)
    for name in ("encoder_embedding", "encoder_padding_mask", "src_lengths"):
        assert_close(ours[name], theirs[name])
    assert build(V2).encoder(source)["encoder_states"] == []


@pytest.mark.parametrize(
    "options",
    [{}, {"alignment_layer": 0}, {"alignment_layer": 3, "alignment_heads": 1, "full_context_alignment": True}],
)
def test_the_decoder_gives_fairseqs_states_and_attention(options):
    inputs = make_batch()["net_input"]
    theirs, ours = (
        model.decoder(inputs["prev_output_tokens"], encoder_out=model.encoder(inputs["src_tokens"]), **options)[1]
        for model in twins()
    )
    for name in ("attn", "inner_states"):
        assert_close(ours[name], theirs[name], **CLOSE)


@pytest.mark.parametrize("more", ["", "--full-context-alignment"])
def test_guided_alignment_trains_as_in_transformer_align(more):
    batch, models = aligned_batch(), twins(f"--alignment-layer 2 --alignment-heads 1 {more}", "transformer_align")
    theirs, ours = (gradients(model, GUIDED(model, batch)[0]) for model in models)
    assert_close(ours, {name: theirs[name] for name in ours}, atol=1e-3, rtol=1e-3)
    assert models[1].full_context_alignment == bool(more)


@pytest.mark.parametrize("flags", [V2, BART, f"{V2} --decoder-layerdrop 0.999 --checkpoint-activations"])
def test_other_transformers_take_the_same_arguments(flags):
    model, batch = shake(build(flags)).train(), aligned_batch()
    loss, _, log = GUIDED(model, batch)
    assert log["alignment_loss"] > 0
    assert gradients(model, loss)["decoder.layers.4.encoder_attn.q_proj.weight"].any()

    inputs, model = batch["net_input"], model.eval()
    words = model.encoder.embed_tokens(inputs["src_tokens"])
    logits, extra = model(**inputs, token_embeddings=words, alignment_layer=1)
    assert_close(logits, model(**inputs)[0])
    assert not torch.allclose(logits, model(**inputs, token_embeddings=words.roll(1, 2))[0])
    assert not torch.allclose(extra["attn"][0], model(**inputs)[1]["attn"][0])
    assert [state.shape for state in extra["inner_states"]] == [(*batch["target"].T.shape, 16)] * 6
    with pytest.raises(InputError, match="alignment_heads is 99, but the decoder has"):
        model(**inputs, alignment_heads=99)


@pytest.mark.parametrize("flags", [V2, f"--arch admin_tiny {SIZE}", f"--arch admin_tiny --residual pre {SIZE}"])
def test_kept_layers_compute_what_the_whole_model_does_without_the_others(flags):
    kept = {"encoder": [0, 2, 3], "decoder": [1, 4] if "pre" in flags else [0, 3]}
    whole, batch = shake(build(flags)), make_batch()
    flags += "".join(f" --{side}-layers-to-keep {','.join(map(str, own))}" for side, own in kept.items())
    pruned, again = build(flags), build(flags)
    pruned.load_state_dict(whole.state_dict(), model_cfg=parse(flags))
    again.load_state_dict(pruned.state_dict(), model_cfg=parse(flags))
    for side, own in kept.items():
        for index in set(range(5)) - set(own):
            getattr(whole, side).layers[index].register_forward_hook(lambda _, inputs, __: inputs[0])
    assert (len(pruned.encoder.layers), len(pruned.decoder.layers)) == (3, 2)
    assert_close([log_probs(pruned, batch), log_probs(again, batch)], [log_probs(whole, batch)] * 2, **CLOSE)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--arch gtrans_tiny --decoder-layers-to-keep 0,1", "--decoder-groups leaves out whole groups"),
        ("--arch gtrans_v2_tiny --encoder-layers-to-keep 1,2", "must keep layer 0"),
        ("--arch admin_tiny --decoder-layers-to-keep 1", "must keep layer 0"),
        ("--arch admin_tiny --decoder-layers-to-keep 0-2", "like 0,2"),
        ("--arch admin_tiny --alignment-layer 4", "has layers 0 to 3"),
        ("--arch admin_tiny --alignment-heads 5", "the decoder has 4"),
        ("--arch admin_tiny --ssru-decoder --full-context-alignment", "excludes --ssru-decoder"),
    ],
)
def test_what_a_model_cannot_do_is_one_line(flags, message):
    with pytest.raises(InputError, match=message):
        parse(flags)


def test_a_model_without_attention_says_so():
    model, batch = build(GRU), aligned_batch()
    for options in ({"return_all_hiddens": True}, {"alignment_layer": 0}, {"token_embeddings": torch.zeros(2, 2)}):
        with pytest.raises(InputError, match=f"{next(iter(options))} is for Transformers"):
            model(**batch["net_input"], **options)
    with pytest.raises(InputError, match="needs a model with attention"):
        GUIDED(model, batch)
    with pytest.raises(InputError, match="--print-alignment needs attention"):
        TASK.build_generator([model], Namespace(print_alignment="hard"))


@pytest.mark.parametrize("prefix", [1, 3])
def test_an_ignored_prefix_gives_fairseqs_loss_and_accuracy(prefix):
    model, batch = shake(build(V2)), make_batch(32)
    options = {"sentence_avg": False, "label_smoothing": 0.1, "ignore_prefix_size": prefix, "report_accuracy": True}
    theirs, ours = (
        kind(TASK, **options)(model, batch)[2]
        for kind in (LabelSmoothedCrossEntropyCriterion, FusedProbabilityCriterion)
    )
    assert {name: float(ours[name]) for name in theirs} == pytest.approx({n: float(x) for n, x in theirs.items()}, 1e-5)


def test_a_prefix_as_long_as_every_target_leaves_no_loss():
    model = build(V2).train()
    loss = FusedProbabilityCriterion(TASK, ignore_prefix_size=9, report_accuracy=True)(model, make_batch())[0]
    assert loss == 0 and not any(grad.any() for grad in gradients(model, loss).values())
