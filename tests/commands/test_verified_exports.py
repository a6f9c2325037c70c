"""An export is the same model, or it is refused with the part that it cannot express."""

import pytest
import support.outside  # noqa: F401
import torch
from support.building import SIZE, parse, shake
from support.exporting import gtrans, refusal

from gtrans_plugin.export import folder as folder_format
from gtrans_plugin.loading.borrowing import BorrowedWeights
from gtrans_plugin.loading.models import load_model

pytestmark = pytest.mark.slow

NEEDS = {"onnx": "onnxruntime", "onnx --fast": "onnxruntime", "ctranslate2": "ctranslate2"}


@pytest.fixture
def changed(released, tmp_path):
    """Gives the command that exports the released Admin under another architecture's name."""

    def command(architecture, kind):
        pytest.importorskip(NEEDS.get(kind, "torch"))
        state = torch.load(released / "admin.pt")
        vars(state["cfg"]["model"]).update(arch=architecture, _name=architecture)
        if architecture == "bias_tiny":
            words = len(state["model"]["decoder.output_projection.weight"])
            state["model"]["decoder.output_projection.bias"] = torch.linspace(-1, 1, words)
        torch.save(state, tmp_path / "in.pt")
        return "export", released / "data", "--path", tmp_path / "in.pt", "--format", kind, "--output", tmp_path / "out"

    return command


@pytest.mark.parametrize(
    ("architecture", "kind", "part"),
    [
        ("heavier_rule_tiny", "fairseq", "Heavier.forward (in decoder.layers.*.final_layer_norm)"),
        ("heavier_rule_tiny", "onnx", "Heavier.forward"),
        ("hook_tiny", "ctranslate2", "Linear.forward (in encoder.layers.*.fc2)"),
        ("ban_tiny", "onnx", "Ban.get_normalized_probs"),
        ("bias_tiny", "fairseq", "the weights decoder.output_projection.bias"),
        ("other_scale_tiny", "fairseq", "becomes another model"),
        ("other_activation_tiny", "ctranslate2", "becomes another model"),
        ("other_activation_tiny", "onnx", "the layout of Changed"),
    ],
)
def test_what_a_format_cannot_express_is_refused(changed, tmp_path, architecture, kind, part):
    message = refusal(*changed(architecture, kind))
    assert part in message and message.endswith("use --format folder")
    assert [path.name for path in tmp_path.iterdir()] == ["in.pt"]


@pytest.mark.parametrize(
    ("architecture", "kind"),
    [
        ("heavier_rule_tiny", "folder"),
        ("watching_hook_tiny", "fairseq"),
        ("other_scale_tiny", "onnx"),
        ("bias_tiny", "onnx --fast"),
    ],
)
def test_what_it_can_express_is_written(changed, tmp_path, architecture, kind):
    gtrans(*changed(architecture, kind))
    assert (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("flag", "part"),
    [
        ("--rotary-positions", "--rotary-positions, which"),
        ("--qk-norm", "--qk-norm, which"),
        ("--swiglu", "the weights encoder.layers.*.fc1.weight"),
        ("--word-shortcut", "encoder.shortcut.gates"),
        ("--value-fusion", "the weights encoder.layers.*.self_attn.value_gate"),
        ("--ssru-decoder", "the weights decoder.layers.*.self_attn.f_proj.weight"),
        ("--source-fusion copy", "the weights encoder.source_words"),
    ],
)
def test_a_plain_transformer_cannot_hold_the_newer_layers(released, tmp_path, flag, part):
    state, task = torch.load(released / "admin.pt"), load_model(released / "data", [released / "admin.pt"]).task
    plain = "--arch gtrans_tiny --encoder-group-type none --decoder-group-type none --share-all-embeddings"
    state["cfg"]["model"] = parse(f"{plain} {SIZE} --encoder-layers 2 --decoder-layers 2 {flag}")
    torch.save(state | {"model": shake(task.build_model(state["cfg"]["model"])).state_dict()}, tmp_path / "in.pt")
    assert part in refusal("export", released / "data", "--path", tmp_path / "in.pt", "--output", tmp_path / "out.pt")


def test_a_fault_of_the_writer_leaves_the_earlier_export(changed, tmp_path, monkeypatch):
    gtrans(*(command := changed("admin_tiny", "folder")))
    before, save = (tmp_path / "out/model.pt").read_bytes(), folder_format.save_checkpoint_as

    def save_wrongly(state, path):
        name = "decoder.layers.0.fc2.weight"
        save(state | {"model": state["model"] | {name: 1.1 * state["model"][name]}}, path)

    monkeypatch.setattr(folder_format, "save_checkpoint_as", save_wrongly)
    assert "becomes another model" in refusal(*command)
    assert (tmp_path / "out/model.pt").read_bytes() == before


def test_a_borrowing_model_holds_no_copy_of_the_weights(released):
    loaded = load_model(released / "data", [released / "admin.pt"])
    with BorrowedWeights():
        twin = loaded.task.build_model(loaded.config.model)
        twin.load_state_dict(loaded.model.state_dict())
    assert [one.data_ptr() for one in twin.parameters()] == [one.data_ptr() for one in loaded.model.parameters()]
