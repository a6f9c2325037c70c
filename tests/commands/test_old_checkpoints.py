"""A checkpoint in the form that fairseq 0.9 wrote: no `cfg`, other names of flags, meters as objects, and no zip."""

import os
import sys
from argparse import Namespace
from types import ModuleType

import pytest
import torch
from support.commands import SMALL, USER_DIR, refused, run, train

from gtrans_plugin import InputError, Scorer

pytestmark = pytest.mark.slow

LEFT_OUT = (
    "_name",
    "vocabulary_digest",
    "stop_min_lr",
    "batch_size",
    "batch_size_valid",
    "max_tokens",
    "max_tokens_valid",
)


@pytest.fixture(scope="module")
def current(once, data):
    flags = "--arch transformer --encoder-attention-heads 2 --decoder-attention-heads 2 --max-update 3 --optimizer adam"
    return once("stock-for-old", lambda folder: train(data, folder, flags, SMALL)) / "checkpoint_last.pt"


def save_as_old(current, path, monkeypatch, **more_meters):
    meters = ModuleType("fairseq.meters")
    state = torch.load(current)
    flags = {name: value for name, value in vars(state.pop("cfg")["model"]).items() if name not in LEFT_OUT}
    state["args"] = Namespace(**flags, max_sentences=4, max_sentences_valid=4, min_lr=-1)
    del state["extra_state"]["metrics"]
    state["extra_state"]["train_meters"] = more_meters
    for name in ("AverageMeter", "TimeMeter", "StopwatchMeter"):
        setattr(meters, name, type(name, (), {"__module__": meters.__name__}))
        more_meters[name] = getattr(meters, name)()
        more_meters[name].sum = torch.ones(())
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, meters.__name__, meters)
        torch.save(state, path, _use_new_zipfile_serialization=False)
    return path


def test_it_scores_exports_and_resumes(data, current, tmp_path, monkeypatch):
    old = save_as_old(current, tmp_path / "checkpoint_last.pt", monkeypatch)
    run("gtrans export", data, "--path", old, "--output", tmp_path / "model")
    models = (Scorer(data, current), Scorer(data, old), Scorer(tmp_path / "model"))
    assert len({model.log_probs(["The dog."], ["Der Hund."])[0] for model in models}) == 1
    run("fairseq-train", data, USER_DIR, "--save-dir", tmp_path, "--max-update 4 --num-workers 0")
    state = torch.load(old)
    assert (state["optimizer_history"][-1]["num_updates"], state["cfg"]["dataset"]["batch_size"]) == (4, 4)


def test_an_optimiser_for_other_layers_is_refused_in_one_line(data, current, tmp_path):
    """fairseq 0.12 gave each encoder layer more parameters than earlier releases did."""
    state = torch.load(current)
    del state["last_optimizer_state"]["param_groups"][0]["params"][-8:]
    torch.save(state, tmp_path / "checkpoint_last.pt")
    assert "add --reset-optimizer" in refused("fairseq-train", data, USER_DIR, "--save-dir", tmp_path, "--max-update 4")


def test_pickled_code_beside_the_meters_is_still_not_run(data, current, tmp_path, monkeypatch):
    class MakesFolder:
        def __reduce__(self):
            return os.makedirs, (str(tmp_path / "made"),)

    old = save_as_old(current, tmp_path / "old.pt", monkeypatch, other=MakesFolder())
    with pytest.raises(InputError, match="could run code"):
        Scorer(data, old)
    assert "could run code" in refused("fairseq-generate", data, USER_DIR, "--path", old)
    assert not (tmp_path / "made").exists()
