"""What the recipes choose on a GPU. `device.py` alone is told that there is one; the commands then run on the CPU."""

import os
import runpy
from argparse import Namespace

import pytest
import torch
from support.commands import GRU, ROOT, words

from gtrans_plugin.device import Device
from gtrans_plugin.store.checkpoint import model_flags, read_checkpoint
from recipes.test_recipes import shell

pytestmark = pytest.mark.slow

WORKERS = f"--num-workers {min(4, len(os.sched_getaffinity(0)))}"
STAND_IN = """import sys
if any(word.endswith("examples/device.py") for word in sys.orig_argv):
    import torch
    torch.cuda.is_available = lambda: True
    torch.cuda.is_bf16_supported = lambda including_emulation: True
"""


@pytest.fixture
def choose(monkeypatch, tmp_path):
    """Like torch, the stand-in claims bf16 for an old card unless emulation is ruled out."""
    monkeypatch.chdir(tmp_path)

    def chosen(flags, card="new"):
        with monkeypatch.context() as patch:
            patch.setattr(torch.cuda, "is_available", lambda: card is not None)
            patch.setattr(
                torch.cuda, "is_bf16_supported", lambda including_emulation=True: including_emulation or card == "new"
            )
            return " ".join(runpy.run_path(str(ROOT / "examples/device.py"))["choose"](*flags.split()))

    return chosen


@pytest.mark.parametrize(
    ("flags", "card", "expected"),
    [
        ("train", "new", f"gpu {WORKERS} --bf16"),
        ("train", "old", f"gpu {WORKERS} --fp16"),
        ("train --ddp-backend=fully_sharded", "new", f"gpu {WORKERS} --fp16"),
        ("train --fp16-init-scale 4", "new", f"gpu {WORKERS} --bf16"),
        *((f"train --{own}", "new", f"gpu {WORKERS}") for own in ("fp16", "amp", "fp32", "memory-efficient-fp16")),
        ("train --arch gru_encdec_tiny", "new", f"gpu {WORKERS} --bf16 --gru-cell torch"),
        ("train --arch gru_encdec_tiny --gru-cell=paper", "new", f"gpu {WORKERS} --bf16"),
        ("train --arch gru_encdec_tiny --arch gtrans_tiny", "new", f"gpu {WORKERS} --bf16"),
        ("train --arch gru_encdec_tiny --cpu", "new", "cpu --num-workers 0"),
        ("train --arch gru_encdec_tiny", None, "cpu --num-workers 0"),
        ("decode", "new", "gpu --fp16"),
        ("decode --fp32", "new", "gpu"),
        ("decode --cpu", "new", "cpu --cpu"),
        ("decode --int8", "new", "cpu --cpu"),
        ("decode --cpu", None, "cpu"),
    ],
)
def test_the_choice(choose, flags, card, expected):
    assert choose(flags, card) == expected


def test_two_precisions_are_refused(choose):
    with pytest.raises(SystemExit, match="--fp32 and --amp exclude each other"):
        choose("train --amp --fp32")


@pytest.mark.parametrize(
    ("common", "cell", "flags", "expected"),
    [
        ({}, "paper", "--save-dir run", ""),
        ({"amp": True}, "torch", "--save-dir run", " --amp --gru-cell torch"),
        ({"fp16": True, "memory_efficient_fp16": True}, "paper", "--save-dir run", " --memory-efficient-fp16"),
        ({"fp16": True}, "paper", "--restore-file run/checkpoint_last.pt", " --fp16"),
        ({"fp16": True}, "paper", "--continue-once run/checkpoint_last.pt", " --fp16"),
        ({}, "paper", "--save-dir run --reset-optimizer", " --bf16"),
        ({}, "paper", "--finetune-from-model run/checkpoint_last.pt", " --bf16"),
    ],
)
def test_a_checkpoint_decides_what_it_must(choose, tmp_path, common, cell, flags, expected):
    state = {"model": {}, "optimizer_history": [], "last_optimizer_state": {"state": {}}}
    (tmp_path / "run").mkdir()
    torch.save(state | {"cfg": {"common": common, "model": Namespace(gru_cell=cell)}}, "run/checkpoint_last.pt")
    assert choose(f"train --arch gru_encdec_tiny {flags}") == f"gpu {WORKERS}{expected}"


@pytest.fixture
def library(tmp_path):
    """Runs shell commands after the recipes' library, with or without the stand-in for a GPU."""
    (tmp_path / "stand-in").mkdir()
    (tmp_path / "stand-in/sitecustomize.py").write_text(STAND_IN)

    def run(script, *arguments, gpu, **env):
        if gpu:
            env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(tmp_path / "stand-in"), os.getenv("PYTHONPATH")]))
        command = ["-c", f'source "$0"; use_venv; {script}', ROOT / "examples/lib.sh"]
        result = shell(command, *arguments, cwd=tmp_path, CUDA_VISIBLE_DEVICES="", **env)
        assert result.returncode == 0, result.stderr[-3000:]
        return result

    return run


ECHO = """show() { echo "TF32=${TORCH_ALLOW_TF32_CUBLAS_OVERRIDE:-} $*" >> commands; }
    LAUNCH=(show); gtrans() { show "$@"; }
    fit data run "$@"; translate data model in out"""


@pytest.mark.parametrize(
    ("gpu", "flags", "env", "tf32", "chosen", "given", "decoding"),
    [
        (False, "--lr 1", {}, "", "--num-workers 0", "--lr 1", ""),
        (True, "--num-workers 7", {}, "1", f"{WORKERS} --bf16", "--num-workers 7", " --fp16"),
        (True, "--fp32 --lr 1", {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "0"}, "0", WORKERS, "--lr 1", ""),
        (True, "--cpu", {}, "", "--num-workers 0", "--cpu", " --cpu"),
    ],
    ids=["cpu", "gpu", "fp32", "cpu beside a gpu"],
)
def test_the_whole_commands(library, tmp_path, gpu, flags, env, tf32, chosen, given, decoding):
    library(ECHO, flags, gpu=gpu, **env)
    assert (tmp_path / "commands").read_text().splitlines() == [
        f"TF32={tf32} data --user-dir {ROOT.resolve()}/gtrans_plugin --save-dir run --optimizer fused_adam "
        f"--adam-betas (0.9, 0.98) --lr-scheduler inverse_sqrt {chosen} --log-format simple --log-interval 50 {given}",
        f"TF32={tf32} translate data --path model --input in --output out --no-progress-bar{decoding}",
    ]


@pytest.mark.parametrize("begun_on_gpu", [False, True])
def test_a_run_resumes_on_the_other_device(library, data, tmp_path, begun_on_gpu):
    flags = words(GRU, "--lr 1e-3 --max-tokens 200 --disable-validation")
    for gpu, updates in ((begun_on_gpu, 1), (not begun_on_gpu, 2)):
        library('train "$@"', data, "run", flags, f"--max-update {updates}", gpu=gpu)
    state = read_checkpoint(tmp_path / "run/checkpoint_last.pt")
    assert [entry["num_updates"] for entry in state["optimizer_history"]] == [1, 2]
    assert state["cfg"]["common"]["bf16"] == begun_on_gpu
    assert model_flags(state)["gru_cell"] == ("torch" if begun_on_gpu else "paper")


def test_the_recipes_and_gtrans_train_give_a_cpu_the_same_settings(library, monkeypatch):
    device = Device(is_gpu=False, cpu_has_bf16=True)
    for name in device.environment():
        monkeypatch.delenv(name, raising=False)
    printed = library("choose_by_device train; env", gpu=False).stdout.splitlines()
    wanted = {f"{name}={value}" for name, value in device.environment().items()}
    assert len(wanted) == 3 and wanted <= set(printed)
