"""`benchmarks/gpu.sh`, on a small share of each rehearsal."""

import json
import sys
from statistics import median

import pytest
import sacrebleu
import torch
from support.commands import ROOT
from support.recipes import shell

from gtrans_plugin.store.checkpoint import read_checkpoint
from gtrans_plugin.text.lines import read_lines

pytestmark = pytest.mark.slow

SUITE = """import json, os, signal, time, pytest
pytestmark = pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
"""


def benchmark(*arguments, cwd, **env):
    return shell(ROOT / "benchmarks/gpu.sh", *arguments, cwd=cwd, CUDA_VISIBLE_DEVICES="", **env)


def rehearse(part, only, cwd, **env):
    result = benchmark(part, "--rehearse --output kept --only", only, cwd=cwd, **env)
    return result, json.loads((cwd / f"kept/{part}.json").read_text())["measurements"]["run"]["figures"]


def rehearse_suite(source, folder):
    (folder / "test_suite.py").write_text(SUITE + source)
    return rehearse("tests", "test_suite.py", folder)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("speed", "finds no CUDA GPU; --rehearse"),
        ("quality --rehearse --only fp8", "--only takes bf16, fp16, amp, not fp8"),
        ("table", "has no results"),
        ("everything", "usage:"),
        ("bundle new", "set GTRANS_DATA to a folder that holds multi30k/raw/train.de"),
    ],
)
def test_refusals(tmp_path, arguments, message):
    result = benchmark(arguments, cwd=tmp_path, GTRANS_DATA="")
    assert result.returncode == 1 and message in result.stderr and result.stderr.count("\n") == 1
    assert not list(tmp_path.iterdir())


def test_skipping_every_test_is_a_failure(tmp_path):
    result, report = rehearse_suite("def test_one(device): pytest.skip()", tmp_path)
    assert result.returncode == 1 and report["failures"] == {"tests": "no test ran, and 1 were skipped"}


def test_a_run_that_is_cut_short_keeps_its_counts(tmp_path):
    source = """
def test_passes(device): assert device == "cpu"
def test_fails(device): assert device == "cuda"
def test_is_cut(device):
    for _ in range(600):
        if json.load(open(%r))["tables"]["gpu-tests"]["rows"][0][2] == "1": break
        time.sleep(0.1)
    os.kill(os.getppid(), signal.SIGKILL)
    os._exit(0)
"""
    result, _ = rehearse_suite(source % str(tmp_path / "kept/tests.json"), tmp_path)
    assert result.returncode != 0
    table = benchmark("table --output kept", cwd=tmp_path).stdout
    assert "**cut short**" in table and "| 2 | 1 | 1 | 0 |" in table and "::test_fails[cpu]`" in table


def test_the_peak_memory_is_that_inside_the_updates(monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path, str(ROOT)])
    from benchmarks.speed.workers import peak_on_gpu

    peak = [900]  # of earlier work
    monkeypatch.setattr(torch.cuda, "max_memory_allocated", lambda: max(peak))
    monkeypatch.setattr(torch.cuda, "reset_peak_memory_stats", lambda: peak.__setitem__(slice(None), [10]))

    def train():
        for used in (500, 300):
            peak.append(used)
            torch.cuda.reset_peak_memory_stats()  # as fairseq's update ends

    assert peak_on_gpu(train) == 500


def test_speed(real_data, tmp_path):
    result, report = rehearse("speed", "bytenet", tmp_path, GTRANS_DATA=str(real_data.resolve()))
    assert result.returncode == 0, result.stderr[-3000:]
    measured = report["results"]["ByteNet"]
    assert report["finished"] and measured["dtype"] == "torch.bfloat16"
    for job, tokens in (("training", measured["target tokens"]), ("decoding", 2 * 30)):
        assert measured[job]["tokens a second"] == pytest.approx(tokens / median(measured[job]["seconds"]))
        assert f"| {measured[job]['tokens a second']:,.0f} |" in result.stdout


def test_quality(real_data, tmp_path):
    result, report = rehearse("quality", "bf16", tmp_path, GTRANS_DATA=str(real_data.resolve()))
    assert result.returncode == 0, result.stdout + result.stderr[-3000:]
    measured, folder = report["results"]["bf16"], tmp_path / "my runs/gpu-rehearsal/quality"
    state = read_checkpoint(folder / "bf16/checkpoint_last.pt")
    assert state["cfg"]["common"]["bf16"]
    history = [entry["num_updates"] for entry in state["optimizer_history"]]
    assert history == [measured["resumed at update"], measured["updates"]] and history[0] < history[1]
    translations, references = (list(read_lines(folder / name)) for name in ("bf16/test.en", "text/test.en"))
    assert measured["BLEU"] == sacrebleu.corpus_bleu(translations, [references]).score
