"""Runs that are killed, or whose disk fills, resume to the weights of a run that was left alone."""

import shutil
import subprocess
import sys

import pytest
import torch
from support.commands import (
    BYTENET,
    BYTENET_LM,
    GRU,
    GTRANS,
    PRETRAINING,
    SCHEDULE,
    USER_DIR,
    last_weights,
    refused,
    run,
    train,
    words,
)

pytestmark = pytest.mark.slow

# 40 sentences make a few updates an epoch, so a run stops and resumes both inside and between epochs.
RUN = "--train-subset test --max-tokens 200 --max-update 7 --save-interval-updates 2 --dropout 0.2"
ADMIN = f"{GTRANS} --residual admin"

# Each runs in the command's process before it starts.
KILL_WHILE_WRITING = """
import os, pathlib, signal
open_file, seen = pathlib.Path.open, []
def open_and_die(path, mode="r", *args, **kwargs):
    file = open_file(path, mode, *args, **kwargs)
    if "w" in mode and path.name.startswith({name!r}):
        seen.append(path)
        if len(seen) == {time}:
            file.write(b"the first bytes")
            file.flush()
            os.kill(os.getpid(), signal.SIGKILL)
    return file
pathlib.Path.open = open_and_die
"""
FILL_THE_DISK = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
"""
SLOW_BATCHES = """
import sys, torch, gtrans_plugin
from fairseq.data import LanguagePairDataset
from fairseq_cli.train import cli_main
collate, square = LanguagePairDataset.collater, torch.ones(300, 300)
def collate_slowly(*args, **kwargs):
    for _ in range(100):
        square @ square
    return collate(*args, **kwargs)
LanguagePairDataset.collater = collate_slowly
cli_main()
"""


def assert_same_weights(first, second):
    torch.testing.assert_close(last_weights(first), last_weights(second), atol=0, rtol=0)


@pytest.fixture(scope="session")
def undisturbed(once, data):
    return once("undisturbed", lambda folder: train(data, folder, ADMIN, RUN, "--cpu"))


@pytest.mark.parametrize(
    ("name", "time"),
    [
        ("checkpoint_last", 1),
        ("checkpoint_last", 2),
        ("checkpoint_last", 3),
        ("checkpoint_best", 2),
        ("checkpoint1", 1),
    ],
)
def test_a_kill_during_a_save(data, undisturbed, tmp_path, name, time):
    killed = train(
        data, tmp_path, ADMIN, RUN, "--cpu", before=KILL_WHILE_WRITING.format(name=name, time=time), check=False
    )
    assert killed.code == -9
    assert all(torch.load(path)["model"] for path in tmp_path.glob("*.pt"))
    resumed = train(data, tmp_path, ADMIN, RUN, "--cpu")
    assert ("Loaded checkpoint" in resumed.out + resumed.err) == ((name, time) != ("checkpoint_last", 1))
    assert_same_weights(tmp_path, undisturbed)


@pytest.mark.parametrize(
    ("folder", "model"),
    [("data", BYTENET), ("data", GRU), ("english", BYTENET_LM), ("english", f"{PRETRAINING} --sample-break-mode eos")],
    ids=["bytenet", "gru", "bytenet_lm", "bart"],
)
def test_every_family_resumes_exactly(folder, model, tmp_path, request):
    data = request.getfixturevalue(folder)
    train(data, tmp_path / "whole", model, RUN, "--cpu")
    (tmp_path / "cut").mkdir()
    shutil.copy(next((tmp_path / "whole").glob("checkpoint_?_2.pt")), tmp_path / "cut/checkpoint_last.pt")
    run("fairseq-train", data, USER_DIR, "--cpu --num-workers 0 --save-dir", tmp_path / "cut")  # with no other flag
    assert_same_weights(tmp_path / "whole", tmp_path / "cut")


def test_a_full_disk(data, undisturbed, tmp_path):
    command = ["fairseq-train", data, USER_DIR, SCHEDULE, ADMIN, RUN, "--cpu --save-dir", tmp_path]
    shutil.copy(undisturbed / "checkpoint_1_2.pt", tmp_path / "checkpoint_last.pt")
    (tmp_path / ".lock").touch()
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "File too large. The earlier checkpoints are whole" in refused(*command, before=FILL_THE_DISK)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    train(data, tmp_path, ADMIN, RUN, "--cpu")
    assert_same_weights(tmp_path, undisturbed)


@pytest.mark.parametrize("flag", ["--restore-file", "--continue-once"])
def test_a_mistyped_checkpoint_starts_no_run(data, tmp_path, flag):
    command = ["fairseq-train", data, USER_DIR, SCHEDULE, GTRANS, RUN, "--save-dir", tmp_path]
    assert "there is no checkpoint file mistyped.pt" in refused(*command, flag, "mistyped.pt")
    assert not list(tmp_path.glob("*.pt"))


def test_a_run_that_ends_while_batches_are_being_made_exits_cleanly(data, tmp_path):
    flags = "--max-tokens 100 --max-update 1 --data-buffer-size 1000 --disable-validation --no-save"
    command = [sys.executable, "-c", SLOW_BATCHES, *words(data, USER_DIR, GRU, SCHEDULE, flags)]
    # A forked command would skip Python's shutdown.
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    assert "done training" in result.stdout + result.stderr
