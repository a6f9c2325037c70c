"""`Inspector`, and `gtrans inspect --sentence`."""

import json
from xml.etree import ElementTree

import lxml.html
import pytest
import torch
from support.building import SIZE, build, shake
from support.exporting import gtrans, refusal
from torch.testing import assert_close

from gtrans_plugin import Inspector, Translator
from gtrans_plugin.analysis import heatmaps
from gtrans_plugin.analysis.inside import look_inside
from gtrans_plugin.nn.attention import CrossAttention

SENTENCE = "Der Hund schläft."
SOURCE, TARGET = torch.tensor([[5, 6, 7, 2]]), torch.tensor([[2, 8, 9, 2]])


def inside_of(flags):
    return look_inside(shake(build(f"{flags} {SIZE}")), SOURCE, TARGET, "w4 w5")


def test_it_follows_the_models_own_translation_or_a_given_one(data, checkpoint):
    inspector = Inspector(data, checkpoint)
    own, given = inspector.inspect(SENTENCE), inspector.inspect(SENTENCE, "A cat.")
    assert own.translation == Translator(data, checkpoint, checks=False).translate(SENTENCE)
    assert "".join(given.target_tokens) == "▁A▁cat.</s>" and given.decoder_tokens == ["</s>", *given.target_tokens[:-1]]
    for found in (own, given):
        assert [float(found.log_probs.sum())] == pytest.approx(
            inspector.log_probs([found.translation], [SENTENCE]), 1e-4
        )
    assert sum(own.fusion_weights["group weights"].values()) == pytest.approx(1)


def test_states_and_attention_are_what_fairseqs_own_layers_compute():
    stock, ours = shake(build(f"--arch transformer {SIZE}")).train(), build(f"--arch admin_tiny --residual post {SIZE}")
    ours.load_state_dict(stock.state_dict())
    inside = look_inside(ours, SOURCE, TARGET, "")
    encoded = stock.encoder(SOURCE, return_all_hiddens=True)
    states = stock.decoder(TARGET[:, :-1], encoded)[1]["inner_states"]
    assert_close(inside.encoder_states, torch.stack(encoded["encoder_states"])[:, :, 0], atol=1e-4, rtol=1e-4)
    assert_close(inside.decoder_states, torch.stack(states)[:, :, 0], atol=1e-4, rtol=1e-4)
    future, heads = torch.full((3, 3), -torch.inf).triu(1), {"need_head_weights": True}
    for index, (x, y) in enumerate(zip(encoded["encoder_states"][:-1], states[:-1], strict=True)):
        reader, writer = stock.encoder.layers[index], stock.decoder.layers[index]
        expected = [
            reader.self_attn(x, x, x, incremental_state={}, **heads)[1],
            writer.self_attn(y, y, y, attn_mask=future, incremental_state={}, **heads)[1],
            writer(y, encoded["encoder_out"][0], self_attn_mask=future, **heads)[1],
        ]
        found = (inside.encoder_attention, inside.decoder_attention, inside.cross_attention)
        assert_close([one[index] for one in found], [one[:, 0] for one in expected], atol=1e-4, rtol=1e-4)


def test_other_transformers():
    v2 = inside_of("--arch gtrans_v2_tiny --ssru-decoder")
    assert v2.decoder_attention is None and v2.cross_attention.shape == (5, 2, 3, 4)
    assert list(v2.fusion_weights["decoder layer weights"]) == [0, 1, 2, 3, 4, 5]
    bart = inside_of("--arch bart_translation_tiny --source-layers 1")
    assert bart.decoder_tokens == ["</s>", "<s>", "w4", "w5"] and bart.decoder_states.shape == (6, 3, 16)
    assert_close(bart.decoder_attention.sum(dim=3), torch.ones(5, 2, 3))


def test_a_plugins_attention_is_not_shown_with_weights_that_it_does_not_use():
    class Sharper(CrossAttention):
        def attend(self, queries, keys_values, mask):
            return super().attend(3 * queries, keys_values, mask)

    model = shake(build(f"--arch admin_tiny {SIZE}"))
    model.decoder.layers[1].encoder_attn.__class__ = Sharper
    inside = look_inside(model, SOURCE, TARGET, "")
    assert inside.cross_attention is None and inside.encoder_attention is not None
    assert not any("attend" in vars(module) for module in model.modules())


def test_the_command_draws_the_numbers_that_it_writes(data, checkpoint, tmp_path, capsys):
    page, numbers = tmp_path / "inside.html", tmp_path / "inside.json"
    gtrans("inspect", data, "--path", checkpoint, ["--sentence", SENTENCE], "--layer 2 --plot", page, "--json", numbers)
    found, table = json.loads(numbers.read_text()), lxml.html.parse(page).findall(".//table")[1]
    assert table.findtext("caption") == "layer 2, head 2"
    assert [cell.text_content() for cell in table.iter("th")][1:] == found["source_tokens"] + found["target_tokens"]
    drawn = torch.tensor([float(cell.get("title")) for cell in table.iter("td")])
    assert_close(drawn, torch.tensor(found["cross_attention"][1][1]).flatten(), atol=1e-3, rtol=0)
    assert found["translation"] in capsys.readouterr().out


def test_tokens_stay_text(tmp_path, plots):
    inside, tokens = inside_of("--arch admin_tiny"), ["<script>", "$x^$", '"&amp;', "\x1b犬"]
    inside.source_tokens, shown = tokens, {*tokens[:3], "[U+001B]犬", "</title><img src=x>"}
    sections = heatmaps.sections_of(inside, layer=1)[:1]
    heatmaps.write_page(tmp_path / "a.html", ["</title><img src=x>"], sections)
    heatmaps.draw_picture(tmp_path / "a.svg", ["</title><img src=x>"], sections)
    page = lxml.html.fromstring((tmp_path / "a.html").read_text("utf-8"))
    assert not page.xpath("//script | //img") and shown <= set(page.itertext())
    assert shown <= set(ElementTree.parse(tmp_path / "a.svg").getroot().itertext())


def test_mistakes(data, checkpoint, gru_checkpoint, tmp_path):
    command = ["inspect", data, "--path", checkpoint]
    assert "no use without --sentence" in refusal(*command, "--layer 1")
    assert "is empty" in refusal(*command, ["--sentence", " "])
    assert "or .html" in refusal(*command, "--sentence Hund --plot", tmp_path / "a.txt")
    assert "the model has 2" in refusal(*command, "--sentence Hund --layer 3 --plot", tmp_path / "a.html")
    assert "shorter sentence" in refusal(
        *command, ["--sentence", "Hund " * 400], "--translation a --plot", tmp_path / "a.html"
    )
    assert "Transformers only" in refusal("inspect", data, "--path", gru_checkpoint, "--sentence Hund")
    assert not list(tmp_path.iterdir())
