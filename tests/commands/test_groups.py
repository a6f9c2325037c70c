"""GTrans with some of its groups, and `gtrans inspect`."""

import json

import pytest
import torch
from sacrebleu import corpus_bleu
from support.building import SIZE, build, log_probs, make_batch, parse, shake
from support.commands import generate
from support.exporting import gtrans, refusal
from support.figures import curves, drawn_by
from torch.testing import assert_close

from gtrans_plugin import InputError, Translator
from gtrans_plugin.text.lines import read_lines

GTRANS = f"--arch gtrans_tiny {SIZE}"  # 5 layers a side, in groups of 2, 2 and 1


def narrowed(whole, flags):
    model = build(flags)
    model.load_state_dict(whole.state_dict())
    return model


@pytest.mark.parametrize(("groups", "chosen", "layers"), [("1", [0], 2), ("2", [1], 4), ("3,1", [0, 2], 5)])
@pytest.mark.parametrize("kind", ["dense", "sparse"])
@torch.no_grad()
def test_chosen_decoder_groups_are_mixed_by_their_own_weights(kind, groups, chosen, layers):
    flags, batch = f"{GTRANS} --decoder-group-type {kind}", make_batch()
    whole = shake(build(flags))
    features, extra = whole(**batch["net_input"], features_only=True)
    psi = extra["log_weights"].exp()[chosen]
    expected = sum(
        w / psi.sum() * (g @ extra["projection"].T).softmax(-1) for w, g in zip(psi, features[chosen], strict=True)
    )
    model = narrowed(whole, f"{flags} --decoder-groups {groups}")
    assert_close(log_probs(model, batch), expected.log()[batch["target"] != 1])
    assert len(model.decoder.layers) == layers


@torch.no_grad()
def test_the_memory_is_the_mean_of_the_lowest_encoder_groups():
    whole, source, outputs = shake(build(GTRANS)), torch.randint(4, 20, (2, 6)), []
    for layer in whole.encoder.layers:
        layer.register_forward_hook(lambda _layer, _inputs, output: outputs.append(output))
    whole.encoder(source)
    gates = whole.encoder.fusion.gates.sigmoid()
    expected = whole.encoder.layer_norm((gates[0] * outputs[1] + gates[1] * outputs[3]) / 2)
    model = narrowed(whole, f"{GTRANS} --encoder-groups 2")
    assert_close(model.encoder(source)["encoder_out"][0].transpose(0, 1), expected)
    assert len(model.encoder.layers) == 4


@pytest.mark.parametrize(
    "flags",
    [
        "--decoder-groups 4",
        "--decoder-groups 0,1",
        "--encoder-groups 4",
        "--encoder-groups 1 --encoder-group-type none",
    ],
)
def test_a_group_that_is_not_there(flags):
    with pytest.raises(InputError, match=flags.split()[0]):
        parse(f"{GTRANS} {flags}")


def test_the_exported_model_is_smaller_and_translates_alike(data, text, checkpoint, tmp_path):
    groups, small = "--encoder-groups 1 --decoder-groups 1", tmp_path / "small.pt"
    gtrans("export", data, "--path", checkpoint, groups, "--output", small)
    assert not [name for name in torch.load(small)["model"] if ".layers.1." in name]
    gtrans("translate", data, "--path", checkpoint, groups, "--input", text / "test.de", "--output", tmp_path / "en")
    assert generate(data, small, "--remove-bpe sentencepiece").last_fields("D") == list(read_lines(tmp_path / "en"))
    narrow = Translator(data, checkpoint, encoder_groups=1, decoder_groups="1")
    assert narrow.translate(list(read_lines(text / "test.de"))) == list(read_lines(tmp_path / "en"))
    assert "does not fit" in refusal("translate", data, "--path", small, "--decoder-groups 2")


@pytest.mark.usefixtures("plots")
def test_inspect(data, text, gtrans_run, checkpoint, admin_checkpoint, tmp_path, capsys):
    files = ["--source", text / "test.de", "--reference", text / "test.en", "--json", tmp_path / "out.json"]
    paths = ["--path", checkpoint, gtrans_run / "checkpoint1.pt"]
    *panels, bars = drawn_by("gtrans inspect", data, paths, files, "--plot", tmp_path / "out.png").axes
    table = capsys.readouterr().out
    results, weights = json.loads((tmp_path / "out.json").read_text()), torch.load(checkpoint)["model"]
    first, last = results["checkpoints"]
    assert first["updates"] < last["updates"]
    assert len(panels) == 3 and [bar.get_height() for bar in bars.patches] == list(results["BLEU"].values())
    for panel in panels:
        kind = panel.get_ylabel()
        assert curves(panel) == {one: {at["updates"]: at[kind][one] for at in (first, last)} for one in last[kind]}
    for side in ("encoder", "decoder"):
        assert list(last[f"{side} layer weights"].values()) == pytest.approx(
            weights[f"{side}.fusion.gates"].sigmoid().tolist()
        )
    psi = (weights["decoder.mixer.scores"] / 32**0.5).softmax(0).tolist()
    assert last["group weights"] == pytest.approx({"1": psi[0], "2": psi[1]}) and f"{psi[1]:.3f}" in table

    alone = generate(data, checkpoint, "--remove-bpe sentencepiece --model-overrides", ["{'decoder_groups': '1'}"])
    assert results["BLEU"]["1"] == round(
        corpus_bleu(alone.last_fields("D"), [list(read_lines(text / "test.en"))]).score, 2
    )
    assert "not a GTrans model" in refusal("inspect", data, "--path", admin_checkpoint)
