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


@pytest.fixture(scope="session")
def short_run(once, data):
    return once("three updates", lambda folder: train(data, folder, RUN, "--max-update 3"))


def test_patience_counts_on_and_then_holds(data, tmp_path):
    worsening = f"{RUN} --maximize-best-checkpoint-metric --patience 3"
    train(data, tmp_path, worsening, "--max-update 3")
    train(data, tmp_path, worsening, "--max-update 20")
    assert last(tmp_path)["optimizer_history"][-1]["num_updates"] == 4  # the first validation, and three worse
    before, again = files(tmp_path), train(data, tmp_path, worsening, "--max-update 20")
    assert files(tmp_path) == before and "--patience 3" in again.out + again.err


@pytest.mark.parametrize("limit", ["--max-update 3", "--stop-time-hours 1e-09"])
def test_a_finished_run_changes_nothing(data, short_run, tmp_path, limit):
    shutil.copytree(short_run, tmp_path, dirs_exist_ok=True)
    again = train(data, tmp_path, RUN, limit)
    assert files(tmp_path) == files(short_run) and f"has reached {limit}" in again.out + again.err


def test_the_moving_average_steps_at_the_same_updates(data, tmp_path):
    averaged = f"{RUN} --store-ema --ema-decay 0.5 --ema-update-freq 3 --disable-validation --max-update"
    train(data, tmp_path / "whole", averaged, "4 --keep-interval-updates 9")
    (tmp_path / "cut").mkdir()
    shutil.copy(tmp_path / "whole/checkpoint_1_2.pt", tmp_path / "cut/checkpoint_last.pt")
    train(data, tmp_path / "cut", averaged, "4")
    torch.testing.assert_close(
        *(last(tmp_path / name)["extra_state"]["ema"] for name in ("whole", "cut")), atol=0, rtol=0
    )


@pytest.mark.parametrize("flags", ["--reset-optimizer --reset-dataloader --max-update 1", "--max-update 4"])
def test_a_run_on_new_data_has_its_own_best(data, short_run, tmp_path, flags):
    shutil.copytree(short_run, tmp_path, dirs_exist_ok=True)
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


def test_a_plateau_is_counted_over_restarts_and_a_new_rate_counts(data, tmp_path):
    """Each epoch is one update, and every score is worse than the first."""
    flags = f"{RUN} --max-tokens 4000 --lr-scheduler reduce_lr_on_plateau --warmup-updates 0 --lr-patience 1"
    flags += " --lr-shrink 0.5 --lr 0.008 --maximize-best-checkpoint-metric --required-batch-size-multiple 1"
    train(data, tmp_path, flags, "--max-epoch 4")
    rates = [torch.load(tmp_path / f"checkpoint{epoch}.pt")["last_optimizer_state"] for epoch in (3, 4)]
    assert [one["param_groups"][0]["lr"] for one in rates] == [0.008, 0.004]
    for epoch, rate in ((2, 0.008), (3, 0.002)):
        (folder := tmp_path / str(epoch)).mkdir()
        shutil.copy(tmp_path / f"checkpoint{epoch}.pt", folder / "checkpoint_last.pt")
        train(data, folder, flags, f"--max-epoch 4 --lr {rate}")
        assert last(folder)["last_optimizer_state"]["param_groups"][0]["lr"] == pytest.approx(rate / 2)


@pytest.mark.parametrize("flags", ["--fp16 --fp16-init-scale 1 --fp16-scale-window 3", "--amp --amp-scale-window 3"])
def test_mixed_precision_keeps_its_loss_scale_and_its_unrounded_weights(data, tmp_path, flags):
    flags = f"{RUN} {flags} --disable-validation --keep-interval-updates 9 --max-tokens 100 --max-update 5"
    train(data, tmp_path, flags)
    (tmp_path / "cut").mkdir()
    shutil.copy(tmp_path / "checkpoint_1_4.pt", tmp_path / "cut/checkpoint_last.pt")
    train(data, tmp_path / "cut", flags)
    whole, cut = last(tmp_path), last(tmp_path / "cut")
    assert whole["extra_state"]["loss_scaler"] == cut["extra_state"]["loss_scaler"]
    torch.testing.assert_close(cut["model"], whole["model"], atol=0, rtol=0)


def test_one_run_at_a_time(data, tmp_path):
    (tmp_path / "dummy").write_text("mine")
    with (tmp_path / ".lock").open("w") as held:
        fcntl.lockf(held, fcntl.LOCK_EX)
        assert "another training is running" in refused(
            "fairseq-train", data, USER_DIR, SCHEDULE, RUN, "--save-dir", tmp_path
        )
    train(data, tmp_path, RUN, "--max-update 1")
    assert (tmp_path / "dummy").read_text() == "mine"
