"""`gtrans graft`, and the lower groups' fade."""

import pytest
import torch
from support.building import SIZE, build, log_probs, make_batch, shake
from support.commands import generate, last_weights, train
from support.exporting import STOCK_FORMS, gtrans, refusal, stock_checkpoint
from torch.testing import assert_close

from gtrans_plugin import Translator
from gtrans_plugin.text.lines import read_lines

pytestmark = pytest.mark.slow


def grafted(data, path, output, *flags):
    gtrans("graft", data, "--path", path, "--output", output, *flags)
    return output


def assert_same_search(data, text, plain, graft):
    sources = list(read_lines(text / "test.de"))
    expected, found = (
        [best for (best,) in Translator(data, path, max_len_b=20).stream_nbest(sources)] for path in (plain, graft)
    )
    assert [one.text for one in found] == [one.text for one in expected]
    assert [one.score for one in found] == pytest.approx([one.score for one in expected], abs=1e-3)


@pytest.mark.parametrize(("updates", "share"), [(0, 0), (5, 0.25), (50, 1)])
@torch.no_grad()
def test_the_fade_scales_all_but_the_top_group(updates, share):
    model, batch, outputs = shake(build(f"--arch gtrans_tiny {SIZE} --fade-in 20")), make_batch(), []
    model.set_num_updates(updates)
    model.set_num_updates(0)  # as the next fine-tuning does
    for layer in model.encoder.layers:
        layer.register_forward_hook(lambda _layer, _inputs, output: outputs.append(output))
    memory = model.encoder(batch["net_input"]["src_tokens"])["encoder_out"][0].transpose(0, 1)
    low, middle, top = model.encoder.fusion.gates.sigmoid()
    fused = (share * low * outputs[1] + share * middle * outputs[3] + top * outputs[4]) / 3
    assert_close(memory, model.encoder.layer_norm(fused))

    features, extra = model(**batch["net_input"], features_only=True)
    psi = (model.decoder.mixer.scores / model.config.softmax_temperature).exp() * torch.tensor([share, share, 1])
    expected = sum(w / psi.sum() * (g @ extra["projection"].T).softmax(-1) for w, g in zip(psi, features, strict=True))
    assert_close(log_probs(model, batch), expected.log()[batch["target"] != 1])


@pytest.mark.parametrize("form", STOCK_FORMS)
def test_a_stock_transformer_keeps_its_translations(once, data, text, tmp_path, form):
    plain = stock_checkpoint(once, data, form)
    assert_same_search(data, text, plain, grafted(data, plain, tmp_path / "graft.pt"))


def test_admin_keeps_its_translations_and_then_learns_to_use_its_lower_group(data, text, admin_checkpoint, tmp_path):
    graft = grafted(data, admin_checkpoint, tmp_path / "graft.pt", "--fade-in 10")
    assert_same_search(data, text, admin_checkpoint, graft)
    assert generate(data, graft).last_fields("H") == generate(data, admin_checkpoint).last_fields("H")
    train(data, tmp_path / "tuned", "--finetune-from-model", graft, "--max-epoch 1 --lr 4e-3")
    weights = last_weights(tmp_path / "tuned")
    assert weights["encoder.fusion.fade.share"] == weights["decoder.mixer.fade.share"] == 1

    def lower_groups_words(path):
        lines = Translator(data, path, model_overrides={"decoder_groups": "1"}, max_len_b=20).translate(sources)
        return sum(len(set(line.split()) & set(right.split())) for line, right in zip(lines, references, strict=True))

    sources, references = (list(read_lines(text / f"valid.{language}")) for language in ("de", "en"))
    assert lower_groups_words(tmp_path / "tuned/checkpoint_last.pt") > lower_groups_words(graft)


def test_other_models_and_the_input_as_output_are_refused(data, checkpoint, gru_checkpoint, admin_checkpoint, tmp_path):
    def message(path, output=tmp_path / "graft.pt"):
        return refusal("graft", data, "--path", path, "--output", output)

    assert "a GTrans model already" in message(checkpoint)
    assert "a graft takes Transformers only" in message(gru_checkpoint)
    assert "--output" in message(admin_checkpoint, admin_checkpoint)
    assert not list(tmp_path.iterdir())
