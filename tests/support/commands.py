"""Runs the installed commands, each in a process of its own.

They are forked from the server in `forks.py`. `test_startup.py` and `test_installed.py` start whole interpreters.
"""

import atexit
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
import sysconfig
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch

from . import forks

ROOT = Path(__file__).parents[2]
USER_DIR = ["--user-dir", ROOT / "gtrans_plugin"]
FORKED = ["gtrans", "sacrebleu", "fairseq-train", "fairseq-generate", "fairseq-eval-lm"]


@dataclass
class Result:
    code: int
    out: str
    err: str

    def logged(self, tag):
        """The records that `--log-format json` wrote under a tag, such as "valid"."""
        return [json.loads(text) for text in re.findall(rf"\| {tag} \| (\{{.*)", self.out + self.err)]

    def rows(self, letter):
        """fairseq-generate's lines of one kind, as (sentence, fields), in input order."""
        found = re.findall(rf"^{letter}-(\d+)\t(.*)$", self.out, re.MULTILINE)
        return sorted(((int(index), rest.split("\t")) for index, rest in found), key=lambda row: row[0])

    def last_fields(self, letter):
        return [fields[-1] for _, fields in self.rows(letter)]


@cache
def forking_environment():
    """Starts the server, and returns a folder that the recipes take for a virtual environment of the user's own.

    The commands in its `bin` go through the server, and so does `python FILE.py`.
    """
    folder = Path(tempfile.mkdtemp(prefix="forks-"))
    atexit.register(shutil.rmtree, folder)
    (folder / "lib/python3/site-packages/gtrans_plugin").mkdir(parents=True)
    (shims := folder / "bin").mkdir()
    client = shlex.join([sys.executable, "-IS", forks.__file__, str(folder / "socket")])
    scripts = {name: f'exec {client} {name} "$@"' for name in FORKED}
    scripts["python"] = f'case $1 in *.py) exec {client} "$@" ;; esac\nexec {shlex.quote(sys.executable)} "$@"'
    scripts["torchrun"] = f'exec {shlex.quote(sysconfig.get_path("scripts"))}/torchrun "$@"'
    for name, script in scripts.items():
        (shims / name).write_text(f"#!/bin/sh\n{script}\n")
        (shims / name).chmod(0o755)

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / "socket"))
        listener.listen()
        path = [str(ROOT / "tests"), *map(os.path.abspath, sys.path)]
        code = f"import sys; sys.path[:] = {path}; from support.forks import serve"
        code += f"; serve({listener.fileno()}, {str(shims)!r})"
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        server = subprocess.Popen(
            [sys.executable, "-c", code], stdin=subprocess.PIPE, pass_fds=[listener.fileno()], **quiet
        )
    atexit.register(server.stdin.close)
    return folder


def words(*parts):
    """Strings are split at white space; lists and paths are kept as they are."""
    return [
        str(word)
        for part in parts
        for word in (part.split() if isinstance(part, str) else part if isinstance(part, list) else [part])
    ]


def run(*parts, stdin=b"", env=None, check=True, before=""):
    """`before` is Python for the command's process to run first."""
    address = str(forking_environment() / "socket")
    with tempfile.TemporaryDirectory() as folder, ExitStack() as files:
        Path(folder, "in").write_bytes(stdin)
        modes = {"in": "rb", "out": "w+b", "err": "w+b"}
        streams = [files.enter_context(Path(folder, name).open(mode)).fileno() for name, mode in modes.items()]
        code = forks.call(address, words(*parts), streams, folder, {**os.environ, **(env or {})}, before)
        result = Result(code, *(Path(folder, name).read_bytes().decode() for name in ("out", "err")))
    assert not check or result.code == 0, result.out[-1500:] + result.err[-3000:]
    return result


def refused(*parts, **options):
    """Runs a command that must fail without a traceback, and gives its message."""
    result = run(*parts, check=False, **options)
    assert result.code != 0
    assert "Traceback" not in result.out + result.err, result.err[-3000:]
    return result.err.splitlines()[-1]


SMALL = """--encoder-embed-dim 32 --encoder-ffn-embed-dim 64 --encoder-layers 2 --decoder-layers 2
    --share-all-embeddings --dropout 0"""
GTRANS = f"--arch gtrans_tiny {SMALL} --encoder-group-layers 1 --decoder-group-layers 1"
BYTENET = "--arch bytenet_tiny --inner-dim 16 --encoder-layers 3 --decoder-layers 3 --share-all-embeddings --dropout 0"
GRU = "--arch gru_encdec_tiny --embed-dim 32 --hidden-dim 64 --maxout-dim 32 --share-all-embeddings --dropout 0"
LANGUAGE_MODEL = "--task language_modeling --sample-break-mode eos"
BYTENET_LM = f"{LANGUAGE_MODEL} --arch bytenet_lm_tiny --inner-dim 12 --decoder-layers 3"
PRETRAINING = f"--task bart_denoising --arch bart_tiny {SMALL}"
SCHEDULE = """--criterion fused_probability --label-smoothing 0.1 --optimizer fused_adam --lr 8e-3
    --lr-scheduler inverse_sqrt --warmup-updates 30 --max-tokens 600 --num-workers 0 --log-format json
    --distributed-world-size 1"""


def train(data, save_dir, *flags, **options):
    return run("fairseq-train", data, USER_DIR, "--save-dir", save_dir, SCHEDULE, *flags, **options)


def generate(data, checkpoint, *flags, user_dir=USER_DIR, **options):
    return run("fairseq-generate", data, user_dir, ["--path", checkpoint], "--num-workers 0", *flags, **options)


def last_weights(save_dir):
    """Without the unused copies in fairseq's encoder layers, which only loading fills."""
    weights = torch.load(save_dir / "checkpoint_last.pt")["model"]
    return {name: value for name, value in weights.items() if not re.search(r"(proj|fc\d)_(weight|bias)$", name)}
