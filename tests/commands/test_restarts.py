"""A restart changes nothing, and a save folder has one run."""

import fcntl
import shutil

import pytest
import torch
from support.commands import GTRANS, SCHEDULE, USER_DIR, refused, train

pytestmark = pytest.mark.slow

RUN = f"{GTRANS} --train-subset test --max-tokens 200 --save-interval-updates 1 --keep-interval-updates 1 --cpu"


def last(folder):
    return torch.load(folder / "checkpoint_last.pt")


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_patience_counts_on_and_then_holds(data, tmp_path):
    worsening = f"{RUN} --maximize-best-checkpoint-metric --patience 3"
    train(data, tmp_path, worsening, "--max-update 3")
    train(data, tmp_path, worsening, "--max-update 20")
    assert last(tmp_path)["optimizer_history"][-1]["num_updates"] == 4  # the first validation, and three worse
    before, again = files(tmp_path), train(data, tmp_path, worsening, "--max-update 20")
    assert files(tmp_path) == before and "--patience 3" in again.out + again.err


@pytest.mark.parametrize("limit", ["--max-update 2", "--stop-time-hours 1e-9"])
def test_a_finished_run_changes_nothing(data, tmp_path, limit):
    train(data, tmp_path, RUN, limit)
    before = files(tmp_path)
    train(data, tmp_path, RUN, limit)
    assert files(tmp_path) == before


def test_the_moving_average_keeps_its_rhythm(data, tmp_path):
    averaged = f"{RUN} --store-ema --ema-decay 0.5 --ema-update-freq 3 --disable-validation --max-update"
    train(data, tmp_path / "whole", averaged, "6")
    for updates in ("2", "6"):
        train(data, tmp_path / "cut", averaged, updates)
    torch.testing.assert_close(
        *(last(tmp_path / name)["extra_state"]["ema"] for name in ("whole", "cut")), atol=0, rtol=0
    )


@pytest.mark.parametrize("flags", ["--reset-optimizer --reset-dataloader --max-update 1", "--max-update 4"])
def test_a_run_on_new_data_has_its_own_best(data, tmp_path, flags):
    train(data, tmp_path, RUN, "--max-update 3")
    state = last(tmp_path)
    state["extra_state"]["best"] = 0.01
    torch.save(state, tmp_path / "start.pt")
    train(
        data,
        tmp_path,
        RUN,
        flags,
        "--valid-subset test --ignore-unused-valid-subsets --restore-file",
        tmp_path / "start.pt",
    )
    best = torch.load(tmp_path / "checkpoint_best.pt")["extra_state"]
    assert best["best"] == best["val_loss"] == last(tmp_path)["extra_state"]["val_loss"]


def test_a_folder_without_its_last_checkpoint_is_not_started_afresh(data, checkpoint, tmp_path):
    best = shutil.copy(checkpoint, tmp_path / "checkpoint_best.pt")
    command = ["fairseq-train", data, USER_DIR, SCHEDULE, RUN, "--save-dir", tmp_path]
    for flags in ([], ["--finetune-from-model", best]):
        assert f"go on with --restore-file {best}" in refused(*command, flags)
    assert best.read_bytes() == checkpoint.read_bytes()


def test_one_run_at_a_time(data, tmp_path):
    (tmp_path / "dummy").write_text("mine")
    with (tmp_path / ".lock").open("w") as held:
        fcntl.lockf(held, fcntl.LOCK_EX)
        assert "another training is running" in refused(
            "fairseq-train", data, USER_DIR, SCHEDULE, RUN, "--save-dir", tmp_path
        )
    train(data, tmp_path, RUN, "--max-update 1")
    assert (tmp_path / "dummy").read_text() == "mine"
