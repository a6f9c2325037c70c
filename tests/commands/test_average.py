import shutil

import pytest
import torch
from support.commands import generate
from support.exporting import gtrans, refusal
from torch.testing import assert_close

from gtrans_plugin.store.checkpoint import read_checkpoint

pytestmark = pytest.mark.slow


def assert_mean_of(output, paths):
    each = [read_checkpoint(path)["model"] for path in paths]
    mean = {name: sum(weights[name] for weights in each) / len(each) for name in each[0]}
    assert_close(read_checkpoint(output)["model"], mean)


def epochs(folder, *numbers):
    return [folder / f"checkpoint{number}.pt" for number in numbers]


def test_the_last_checkpoints_and_the_result_decodes(data, gtrans_run, tmp_path):
    before = (gtrans_run / "checkpoint6.pt").read_bytes()
    gtrans("average", gtrans_run, "--last 3 --output", tmp_path / "mean.pt")
    assert_mean_of(tmp_path / "mean.pt", epochs(gtrans_run, 4, 5, 6))  # checkpoint_last.pt is not counted twice
    assert (gtrans_run / "checkpoint6.pt").read_bytes() == before
    assert len(generate(data, tmp_path / "mean.pt").rows("H")) == 40


@pytest.mark.environment
def test_a_list(gtrans_run, tmp_path):
    gtrans("average", epochs(gtrans_run, 1, 5), "--output", tmp_path / "mean.pt")
    assert_mean_of(tmp_path / "mean.pt", epochs(gtrans_run, 1, 5))


@pytest.mark.parametrize(("maximise", "best"), [(False, (2, 4)), (True, (3, 1))])
def test_the_best_by_the_runs_own_metric(gtrans_run, tmp_path, maximise, best):
    for path, score in zip(epochs(gtrans_run, 1, 2, 3, 4), [5.0, 1.0, 9.0, 2.0], strict=True):
        state = read_checkpoint(path)
        state["extra_state"]["val_loss"] = score
        state["cfg"]["checkpoint"]["maximize_best_checkpoint_metric"] = maximise
        torch.save(state, tmp_path / path.name)
    shutil.copy(epochs(tmp_path, best[0])[0], tmp_path / "checkpoint_best.pt")
    gtrans("average", tmp_path, "--best 2 --output", tmp_path / "mean.pt")
    assert_mean_of(tmp_path / "mean.pt", epochs(tmp_path, *best))


def test_what_cannot_be_averaged_is_refused(gtrans_run, checkpoint, admin_checkpoint, tmp_path):
    output = ["--output", tmp_path / "mean.pt"]
    assert "has only 6 different" in refusal("average", gtrans_run, "--last 7", output)
    assert "--last N or --best N" in refusal("average", gtrans_run, output)
    assert "different models" in refusal("average", checkpoint, admin_checkpoint, output)
    assert "is also an input" in refusal("average", checkpoint, "--output", checkpoint)
    assert not list(tmp_path.iterdir())
