"""`gtrans graft`, and the lower groups' fade."""

import pytest
import torch
from support.building import SIZE, build, log_probs, make_batch, shake
from support.commands import SMALL, generate, last_weights, refused, run, train
from torch.testing import assert_close

from gtrans_plugin import Translator
from gtrans_plugin.text.lines import read_lines

pytestmark = pytest.mark.slow

STOCK = f"--arch transformer {SMALL} --encoder-attention-heads 2 --decoder-attention-heads 2"


def grafted(data, path, output, *flags):
    run("gtrans graft", data, "--path", path, "--output", output, *flags)
    return output


def assert_same_search(data, plain, graft, **options):
    expected, found = (generate(data, path, "--max-len-b 20", **options).rows("H") for path in (plain, graft))
    assert [fields[1] for _, fields in found] == [fields[1] for _, fields in expected]
    assert [float(fields[0]) for _, fields in found] == pytest.approx([float(f[0]) for _, f in expected], abs=1e-3)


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


@pytest.mark.parametrize("norm", ["", "--encoder-normalize-before --decoder-normalize-before"], ids=["post", "pre"])
def test_a_stock_transformer_keeps_its_translations(data, tmp_path, norm):
    train(data, tmp_path, STOCK, norm, "--max-epoch 1")
    plain = tmp_path / "checkpoint_last.pt"
    assert_same_search(data, plain, grafted(data, plain, tmp_path / "graft.pt"))


def test_admin_keeps_its_translations_and_then_learns_to_use_its_lower_group(data, text, admin_checkpoint, tmp_path):
    graft = grafted(data, admin_checkpoint, tmp_path / "graft.pt", "--fade-in 10")
    assert_same_search(data, admin_checkpoint, graft)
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
        return refused("gtrans graft", data, "--path", path, "--output", output)

    assert "a GTrans model already" in message(checkpoint)
    assert "a graft takes Transformers only" in message(gru_checkpoint)
    assert "--output" in message(admin_checkpoint, admin_checkpoint)
    assert not list(tmp_path.iterdir())
