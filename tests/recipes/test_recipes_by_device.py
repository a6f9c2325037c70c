"""How the recipes use the answer of `gtrans device`. Only that command is told that there is a GPU."""

import pytest
from support.commands import GRU, ROOT, words
from support.recipes import library, updates_of

from gtrans_plugin.store.checkpoint import model_flags, read_checkpoint

pytestmark = pytest.mark.slow

STAND_IN = """import torch
from gtrans_plugin.cli import main
torch.cuda.is_available = lambda: True
torch.cuda.device_count = lambda: 1
torch.cuda.is_bf16_supported = lambda including_emulation: True
main()
"""
WITH_GPU = 'gtrans() { python gpu.py "$@"; }'


def run(script, *arguments, cwd, **env):
    (cwd / "gpu.py").write_text(STAND_IN)
    result = library(script, *arguments, cwd=cwd, CUDA_VISIBLE_DEVICES="", **env)
    assert result.returncode == 0, result.stderr[-3000:]


ECHO = """note() { echo "TF32=${TORCH_ALLOW_TF32_CUBLAS_OVERRIDE:-} $*" >> commands; }
    STARTER=(note); gtrans() { if [[ $1 == device ]]; then python gpu.py "$@"; else note "$@"; fi; }
    fit data run --lr 1 -- "$@"; translate data model in out; label model in out"""


@pytest.mark.parametrize(
    ("flags", "env", "tf32", "training", "decoding", "labelling"),
    [
        ("--num-workers 7", {}, "1", " --bf16 --num-workers 7", " --fp16", ""),
        ("--fp32", {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "0"}, "0", " --fp32", "", ""),
        ("--cpu --fp32", {}, "", " --num-workers 0 --cpu --fp32", " --cpu", " --cpu"),
    ],
    ids=["gpu", "fp32", "cpu beside a gpu"],
)
def test_the_whole_commands(tmp_path, flags, env, tf32, training, decoding, labelling):
    run(ECHO, flags, cwd=tmp_path, **env)
    trained, *others = (tmp_path / "commands").read_text().splitlines()
    assert trained.startswith(f"TF32={tf32} data --user-dir {ROOT.resolve()}/gtrans_plugin --save-dir run ")
    assert " --lr 1 " in trained and trained.endswith(training) and ("--bf16" in trained) == ("--fp32" not in flags)
    assert others == [
        f"TF32={tf32} translate data --path model --input in --output out --no-progress-bar{decoding}",
        f"TF32={tf32} label model --input in --output out --no-progress-bar{labelling}",
    ]


@pytest.mark.parametrize("begun_on_gpu", [False, True])
def test_a_run_resumes_on_the_other_device(data, tmp_path, begun_on_gpu):
    settings = words(GRU, "--lr 1e-3 --max-tokens 200 --disable-validation", "" if begun_on_gpu else "--fp32")
    for has_gpu, updates in ((begun_on_gpu, 1), (not begun_on_gpu, 2)):
        script = f'{WITH_GPU if has_gpu else ":"}; train "$@"'
        run(script, data, "run", settings, f"-- --num-workers 0 --max-update {updates}", cwd=tmp_path)
    state = read_checkpoint(tmp_path / "run/checkpoint_last.pt")
    assert updates_of(tmp_path / "run") == [1, 2] and state["cfg"]["common"]["bf16"] == begun_on_gpu
    assert model_flags(state)["gru_cell"] == ("torch" if begun_on_gpu else "paper")
