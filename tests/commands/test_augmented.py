"""`--task augmented_translation` and SimCut, from a bare `fairseq-train`."""

import shutil

import pytest
import torch
import yaml
from support.commands import GTRANS, USER_DIR, last_weights, refused, run, train

pytestmark = pytest.mark.slow

METHODS = """--task augmented_translation --subword-sampling 0.2 --both-directions 0.7 --typo-share 0.2
    --unpunctuated-share 0.1 --capitals-share 0.1 --copy-share 0.1 --simcut-alpha 3"""
SHORT_EPOCHS = "--train-subset test --max-tokens 300 --cpu"
SWITCH = "only de to en is trained"


@pytest.fixture(scope="module")
def whole(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("augmented")
    saving = "--save-interval-updates 5 --save-interval 99 --validate-interval 99"
    result = train(data, folder, GTRANS, METHODS, SHORT_EPOCHS, saving, "--max-update 14")
    assert SWITCH in result.out + result.err
    return folder


def test_a_run_resumes_within_an_epoch_to_the_same_weights_under_workers(data, whole, tmp_path):
    (cut,) = whole.glob("checkpoint_*_5.pt")
    place = torch.load(cut)["extra_state"]["train_iterator"]
    assert place["epoch"] > 1 and place["iterations_in_epoch"] > 0
    shutil.copy(cut, tmp_path / "checkpoint_last.pt")
    run("fairseq-train", data, USER_DIR, "--save-dir", tmp_path, "--num-workers 2 --cpu")
    torch.testing.assert_close(last_weights(tmp_path), last_weights(whole), rtol=0, atol=0)


def test_its_model_is_a_plain_one(data, whole, tmp_path):
    checkpoint, folder = whole / "checkpoint_last.pt", tmp_path / "model"
    assert torch.load(checkpoint)["derived_settings"]["split_sentences"]
    run("gtrans export", data, "--path", checkpoint, "--format folder --output", folder)
    assert all(b"augmented" not in path.read_bytes() for path in folder.iterdir())
    assert run("gtrans translate", folder, stdin=b"Der Hund sieht die Katze.\n").out.count("\n") == 1
    train(data, tmp_path / "tuned", SHORT_EPOCHS, "--finetune-from-model", checkpoint, "--max-update 1")
    tuned = torch.load(tmp_path / "tuned/checkpoint_last.pt")
    assert tuned["cfg"]["task"]["_name"] == "translation" and "training_task" not in tuned


def test_the_clock_ends_both_directions_in_a_fine_tuning(data, checkpoint, tmp_path):
    flags = "--task augmented_translation --both-directions 0.5 --lr-scheduler timed --stop-time-hours 0.0004"
    result = train(data, tmp_path, "--finetune-from-model", checkpoint, flags, "--lr 1e-9 --log-interval 1")
    before, after = (result.out + result.err).split(SWITCH)
    assert "train_inner" in after
    losses = [float(step["nll_loss"]) for step in result.logged("train_inner")]
    valid = float(result.logged("valid")[-1]["valid_nll_loss"])
    assert max(losses[before.count("| train_inner |") :]) < valid + 2  # the model knows only this direction


def test_patience_counts_only_once_the_wanted_direction_is_alone(data, tmp_path):
    flags = "--task augmented_translation --both-directions 0.5 --max-update 12 --lr 0 --patience 2"
    result = train(data, tmp_path, GTRANS, SHORT_EPOCHS, flags, "--validate-interval-updates 1 --max-valid-steps 1")
    assert SWITCH in result.out + result.err and result.logged("valid")[-1]["valid_num_updates"] == "8"


@pytest.mark.parametrize(
    ("flag", "owner"),
    [("--both-directions", "--task augmented_translation"), ("--simcut-alpha", "--criterion fused_probability")],
)
def test_a_flag_without_its_task_or_criterion_names_it(data, flag, owner):
    message = refused("fairseq-train", data, USER_DIR, "--arch gtrans_tiny --criterion cross_entropy", flag, "0.5")
    assert f"{flag} needs {owner}" in message


def test_the_plan_turns_the_methods_on_and_the_model_is_delivered(text, tmp_path):
    size = {"layers": 1, "width": 16, "ffn_width": 32, "heads": 2, "vocab_size": 300, "valid_pairs": 5}
    methods = {"subword_sampling": 0.1, "sample_source_only": True, "both_directions": 0.5, "typo_share": 0.1}
    plan = size | methods | {"max_tokens": 600, "simcut_alpha": 2, "source_fusion": "copy"}
    (tmp_path / "plan.yaml").write_text(yaml.safe_dump({"plan": plan}))
    command = (
        "gtrans train",
        text / "valid",
        "-s de -t en --config",
        tmp_path / "plan.yaml",
        "--output",
        tmp_path / "run",
    )
    held_out = ("--valid", text / "test", "--test", text / "test")
    assert "needs --minutes" in refused(*command)
    result = run(*command, *held_out, "--minutes 600 -- --cpu --max-update 16 --unpunctuated-share 0.2")
    assert "with SimCut, weight decay 0.1, subword_sampling 0.1" in result.out + result.err
    state = torch.load(tmp_path / "run/checkpoints/checkpoint_last.pt")
    assert state["training_task"].items() >= (methods | {"unpunctuated_share": 0.2}).items()
    criterion = state["cfg"]["criterion"]
    assert (criterion["simcut_alpha"], criterion["rdrop_alpha"], state["cfg"]["model"].source_fusion) == (2, 0, "copy")
    assert yaml.safe_load((tmp_path / "run/config.yaml").read_text())["plan"].items() >= plan.items()
    assert (tmp_path / "run/model/model.pt").is_file()
