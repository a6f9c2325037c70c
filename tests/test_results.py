"""The script behind docs/results.md."""

import fcntl
import importlib
import json
import subprocess

import pytest
from building import parse
from commands import ROOT


@pytest.fixture
def benchmark_module(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    return importlib.import_module


def test_the_page_shows_the_committed_scores(benchmark_module, capsys):
    benchmark_module("results").print_tables(json.loads((ROOT / "benchmarks/results.json").read_text()))
    tables = capsys.readouterr().out.strip().split("\n\n")
    page = (ROOT / "docs/results.md").read_text()
    assert len(tables) == 8 and [table for table in tables if table not in page] == []


def test_an_experiment_has_the_settings_of_the_shell_recipes(benchmark_module, tmp_path):
    script = """source examples/lib.sh; LAUNCH=(printf '%s\\n'); decaying 1000 5e-3
        train data "$0" "${DECAY[@]}" --cpu --optimizer muon --weight-decay 0.1 --warmup-updates 300 \\
        --arch gtrans_tiny"""
    subprocess.run(["bash", "-c", script, tmp_path], cwd=ROOT, check=True, capture_output=True)
    in_shell = (tmp_path / "train.log").read_text().replace(", ", ",").split()
    flags = benchmark_module("experiments").GTRANS.longer().training(tmp_path).flags
    in_python = [*in_shell[1:5], "--cpu", *(flag.replace(", ", ",") for flag in flags)]
    assert parse(" ".join(in_python)) == parse(" ".join(in_shell[1:]))


def test_an_interrupted_list_resumes_and_chooses_by_validation(benchmark_module, monkeypatch, tmp_path):
    experiments, trained = benchmark_module("experiments"), []

    def train(experiment, runs):
        with (experiment.folder(runs) / "lock").open() as other, pytest.raises(BlockingIOError):
            fcntl.flock(other, fcntl.LOCK_EX | fcntl.LOCK_NB)
        trained.append(experiment.folder(runs).name)
        if len(trained) == 3:
            raise InterruptedError

    def decode(experiment, _):
        winners = {"valid": "sparse-decoder", "test": "gtrans"}
        return {split: {"BLEU": int(experiment.name == name)} for split, name in winners.items()}

    monkeypatch.setattr(experiments, "_train", train)
    monkeypatch.setattr(experiments, "_decode", decode)
    with pytest.raises(InterruptedError):
        experiments.run_all(tmp_path)
    experiments.run_all(tmp_path)
    assert trained[2] == trained[3] and len(trained) == len(set(trained)) + 1
    longer = ["longer-post-ln.3", "longer-no-decoder-fusion.3", "longer-gtrans.3"]
    assert [name for name in trained if name.endswith(".3")] == ["post-ln.3", "sparse-decoder.3", *longer]
