"""`--user-dir` on the `gtrans` commands, and that nothing else loads a plugin."""

import json
import shutil

import pytest
import support.outside  # noqa: F401
import torch
from support.commands import ROOT, SCHEDULE, SMALL, USER_DIR, refused, run
from support.exporting import refusal

from gtrans_plugin import InputError, Scorer, user_code
from gtrans_plugin.cli import COMMANDS, build_parser
from gtrans_plugin.training.launch import Training

pytestmark = pytest.mark.slow

OUTSIDE, EXAMPLE = (["--user-dir", ROOT / name] for name in ("tests/support/outside", "examples/depth_attention"))
SENTENCE = b"Der Hund sieht die Katze.\n"


def plugin(folder, code):
    folder.mkdir(exist_ok=True)
    (folder / "__init__.py").write_text(code)
    return folder


def test_every_command_takes_it():
    commands = build_parser()._subparsers._group_actions[0].choices
    assert [name for name in COMMANDS if "--user-dir" not in commands[name]._option_string_actions] == []


def test_a_plugins_model_and_task_work_with_it_and_ask_for_it(released, tmp_path):
    state = torch.load(released / "admin.pt")
    vars(state["cfg"]["model"]).update(arch="ban_tiny", _name="ban_tiny")
    state["cfg"]["task"]["_name"] = "outside_translation"
    torch.save(state, tmp_path / "in.pt")
    run("gtrans export", released / "data", "--path", tmp_path / "in.pt", "--output", tmp_path / "model", OUTSIDE)
    assert json.loads((tmp_path / "model/gtrans.json").read_text())["task"] == "translation"
    assert run("gtrans translate", tmp_path / "model", OUTSIDE, stdin=SENTENCE).out.strip()
    message = refused("gtrans translate", tmp_path / "model", stdin=SENTENCE)
    assert message.endswith("has a plugin's --arch ban_tiny; give that plugin's folder with --user-dir")


def test_scores_and_exports_follow_a_plugins_task(released, tmp_path):
    state = torch.load(released / "admin.pt")
    state["cfg"]["task"]["_name"] = "outside_translation"
    torch.save(state, tmp_path / "in.pt")
    plain, theirs = (Scorer(released / "data", path, cpu=True) for path in (released / "admin.pt", tmp_path / "in.pt"))
    assert theirs.log_probs(["The dog."], ["Der Hund."]) == plain.log_probs(["The dog."], ["Der Der Hund."])
    command = "export", released / "data", "--path", tmp_path / "in.pt", "--output", tmp_path / "out.pt"
    assert "OutsideTask.build_dataset_for_inference" in refusal(*command)
    state["cfg"]["task"]["_name"] = "right_to_left"
    torch.save(state, tmp_path / "in.pt")
    assert "RightToLeft.inference_step" in refusal(*command) and not (tmp_path / "out.pt").exists()


def test_the_example_trains_and_its_model_needs_it(data, tmp_path):
    flags = "--arch gtrans_v2_tiny --encoder-group-type depth_attention --max-update 2 --disable-validation"
    run("fairseq-train", data, EXAMPLE, "--save-dir", tmp_path, SCHEDULE, SMALL, flags)
    model = [data, "--path", tmp_path / "checkpoint_last.pt"]
    assert "a name that --user-dir registers, not 'depth_attention'" in refused("gtrans translate", model)
    message = refused("gtrans export", model, EXAMPLE, "--format fairseq --output", tmp_path / "out.pt")
    assert "DepthAttention.fuse" in message and "(in encoder.fusion)" in message


def test_the_examples_experiment_starts_as_the_manual_gives_it(data, tmp_path):
    command = "gtrans experiment examples/depth_attention/experiment.yaml --user-dir examples/depth_attention --dry-run"
    at_root = f"import os; os.chdir({str(ROOT)!r})"
    assert "left: 8," in run(command, "--output", tmp_path / "out", env={"DATA": str(data)}, before=at_root).out


def test_no_file_of_a_model_loads_code(released, tmp_path):
    data = plugin(shutil.copytree(released / "data", tmp_path / "model"), "raise SystemExit('it ran')")
    state = torch.load(released / "admin.pt")
    state["cfg"]["common"]["user_dir"] = state["cfg"]["model"].user_dir = str(data)
    torch.save(state, data / "in.pt")
    mine = plugin(tmp_path / "mine", "import gtrans_plugin")
    plugin(tmp_path / "sentencex", "raise SystemExit('it ran')")  # a neighbour with a library's name
    assert run("gtrans translate", data, "--path", data / "in.pt", "--user-dir", mine, stdin=SENTENCE).out.strip()
    run("fairseq-interactive", data, "--path", data / "in.pt", USER_DIR, "--beam 1", stdin=SENTENCE)


def test_a_training_gets_the_named_folder(tmp_path):
    with user_code.using(plugin(tmp_path / "imports_us", "import gtrans_plugin")):
        assert str(tmp_path / "imports_us") in Training(tmp_path, tmp_path, []).command()
    with user_code.using(plugin(tmp_path / "without_us", "")), pytest.raises(InputError, match="add `import gtrans"):
        Training(tmp_path, tmp_path, [])
    assert Training(tmp_path, tmp_path, []).user_dir == ROOT / "gtrans_plugin"


def test_a_bad_folder_is_named(tmp_path):
    assert refusal("user-dir --user-dir", tmp_path / "gone").endswith("gone does not exist")
    assert refusal("user-dir --user-dir", tmp_path).endswith("is not a folder with an __init__.py")
    broken = plugin(tmp_path / "broken", "\nimport no_such_module")
    assert "broken/__init__.py, line 2: ModuleNotFoundError" in refusal("user-dir --user-dir", broken)
    assert "not globally unique" in refusal("user-dir --user-dir", plugin(tmp_path / "json", ""))
