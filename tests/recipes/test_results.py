"""The script behind docs/results.md."""

import fcntl
import importlib
import json
import subprocess

import pytest
from support.building import parse
from support.commands import ROOT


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


def test_the_forms_tables_show_the_committed_scores(benchmark_module, capsys):
    forms = benchmark_module("forms")
    scores = json.loads(forms.STORE.read_text())
    assert {one.key for one in forms.wanted(scores)} == set(scores)
    forms.print_tables(scores)
    tables = capsys.readouterr().out.strip().split("\n\n")
    page = (ROOT / "docs/results.md").read_text()
    assert len(tables) == 5 and [table for table in tables if table not in page] == []


def test_a_form_trains_only_what_is_missing_at_validations_rate(benchmark_module, monkeypatch, tmp_path):
    forms, store, trained = benchmark_module("forms"), tmp_path / "forms.json", []

    def run_once(experiment, runs, _lock):
        trained.append(experiment.key)
        folder = experiment.folder(runs)
        folder.mkdir(parents=True)
        (folder / "scores.json").write_text(json.dumps({"valid": {"BLEU": 2}, "test": {"BLEU": 0}}))
        (folder / "train.log").write_text("| INFO | valid | epoch 004 | loss 3.7 | nll_loss 2.25 | ppl 4.76\n")

    monkeypatch.setattr(forms, "run_once", run_once)
    monkeypatch.setattr(forms, "FORMS", [forms.POST_LN])
    store.write_text(json.dumps({"post-5e-3.1": {"valid": {"BLEU": 1}, "test": {"BLEU": 9}}}))
    assert forms.complete(tmp_path, store) == json.loads(store.read_text())
    assert trained == ["post-1e-2.1", "post-1e-2.2", "post-1e-2.3"]
    assert json.loads(store.read_text())["post-1e-2.3"]["validation NLL"] == 2.25
