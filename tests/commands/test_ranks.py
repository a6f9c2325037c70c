"""Two processes over gloo, under torchrun, against one process that takes two batches an update."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch
from support.commands import (
    BYTENET,
    BYTENET_LM,
    GRU,
    GTRANS,
    LANGUAGE_MODEL,
    PRETRAINING,
    ROOT,
    SCHEDULE,
    SMALL,
    USER_DIR,
    last_weights,
    refused,
    train,
    words,
)

pytestmark = pytest.mark.slow

# Adam would turn rounding noise in a gradient near zero into a whole step. An epoch is 3 batches, so a rank idles.
RUN = """--cpu --optimizer sgd --momentum 0.9 --lr 0.1 --warmup-updates 1 --weight-decay 0.01 --dropout 0
    --train-subset test --batch-size 16 --max-tokens 4000"""
FAMILIES = {
    "gtrans": ("data", f"{GTRANS} --counted-embeddings"),
    "profiled admin": ("data", f"--arch admin_tiny {SMALL}"),
    "bytenet": ("data", BYTENET),
    "gru": ("data", GRU),
    "bart's switch": ("data", "--arch bart_translation_tiny --source-layers 1 --tune-after 2"),
    "bart pretraining": ("english", f"{PRETRAINING} --sample-break-mode eos"),
    "bytenet_lm": ("english", BYTENET_LM),
    "cslm": ("english", f"{LANGUAGE_MODEL} --arch cslm_tiny"),
}
STOPS = (1, 3, 4)  # BART resumes before its switch, and after it

# Starting the interpreters is the slow part, so one pair of them runs every command in turn.
RANK = """
import json, sys
from fairseq import checkpoint_utils
from fairseq_cli import train
for flags in json.loads(sys.argv[1]):
    sys.argv = ["fairseq-train", *flags]
    vars(checkpoint_utils.save_checkpoint).clear()
    train.cli_main()
"""


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return str(listener.getsockname()[1])


def arguments(family, request):
    folder, model = FAMILIES[family]
    bart = ["--pretrained-bart", request.getfixturevalue("bart")] if "switch" in family else []
    return request.getfixturevalue(folder), words(model, bart, RUN)


@pytest.fixture(scope="session", params=["legacy_ddp", "pytorch_ddp"])
def two_ranks(once, request):
    def build(folder):
        commands, backend = [], f"--distributed-backend gloo --ddp-backend {request.param}"
        for family in FAMILIES:
            data, flags = arguments(family, request)
            stops = STOPS if "switch" in family else STOPS[::2]
            save_dir = ["--save-dir", folder / family]
            commands += [words(data, USER_DIR, SCHEDULE, flags, backend, save_dir, f"--max-update {n}") for n in stops]
        launch = words("-m torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port", free_port())
        program = ["--no-python", sys.executable, "-c", RANK, json.dumps(commands)]
        result = subprocess.run([sys.executable, *launch, *program], capture_output=True, text=True, timeout=900)
        assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-5000:]

    return once(request.param, build)


@pytest.mark.parametrize("family", FAMILIES)
def test_two_ranks_resume_and_match_one_process(two_ranks, family, once, request):
    data, flags = arguments(family, request)
    alone = once(f"alone {family}", lambda folder: train(data, folder, flags, "--update-freq 2 --max-update 4"))
    together = torch.load(two_ranks / family / "checkpoint_last.pt")
    assert together["cfg"]["distributed_training"]["distributed_world_size"] == 2
    assert len(together["optimizer_history"]) > 1  # it was resumed
    torch.testing.assert_close(last_weights(two_ranks / family), last_weights(alone), atol=2e-5, rtol=1e-4)


def test_the_slurm_recipe_with_two_nodes_on_this_machine(data, tmp_path):
    stand_ins = {"scontrol": "echo 127.0.0.1", "srun": 'SLURM_NODEID=1 "$@" & SLURM_NODEID=0 "$@" && wait $!'}
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/usr/bin/env bash\n{script}\n")
        (tmp_path / name).chmod(0o755)
    job = {"SLURM_JOB_NODELIST": "here", "SLURM_JOB_NUM_NODES": "2", "SLURM_SUBMIT_DIR": str(ROOT)}
    settings = {"GTRANS_VENV": sys.prefix, "RANKS": "1", "MASTER_PORT": free_port()}
    env = os.environ | job | settings | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    flags = words(GTRANS, "--cpu --distributed-backend gloo --lr 1e-3 --max-tokens 200 --max-update 2")
    subprocess.run(["bash", ROOT / "examples/slurm.sh", data, tmp_path, *flags], env=env, check=True, timeout=600)
    assert torch.load(tmp_path / "checkpoint_last.pt")["cfg"]["distributed_training"]["distributed_world_size"] == 2


def test_more_ranks_than_gpus_without_torchrun(data):
    assert "torchrun" in refused("fairseq-train", data, USER_DIR, SCHEDULE, GTRANS, "--distributed-world-size 99")
