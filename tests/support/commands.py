"""Runs the installed commands, each in a process of its own.

The processes are forked from a server that has imported fairseq and not our package, which saves each the
seconds that the import takes. `test_startup.py` and `test_installed.py` start whole interpreters.
"""

import gc
import json
import multiprocessing
import os
import re
import sys
import tempfile
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path

import torch

ROOT = Path(__file__).parents[2]
USER_DIR = ["--user-dir", ROOT / "gtrans_plugin"]

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["fairseq", "fairseq.trainer", "torch._dynamo", "sacrebleu"])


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


def _child(argv, folder, env, before):
    gc.freeze()
    for number, name in enumerate(("in", "out", "err")):
        os.dup2(os.open(Path(folder, name), os.O_RDWR | os.O_CREAT), number)
    sys.stdin = open(0, encoding="utf-8", closefd=False)  # noqa: SIM115
    sys.argv = argv
    os.environ.update(env)
    os.chdir(folder)
    exec(before, {})
    (script,) = entry_points(group="console_scripts", name=argv[0])
    try:
        script.load()()
    except Exception:
        sys.excepthook(*sys.exc_info())  # as the interpreter would
        sys.exit(1)


def words(*parts):
    """Strings are split at white space; lists and paths are kept as they are."""
    return [
        str(word)
        for part in parts
        for word in (part.split() if isinstance(part, str) else part if isinstance(part, list) else [part])
    ]


def run(*parts, stdin=b"", env=None, check=True, before=""):
    """`before` is Python for the command's process to run first."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in").write_bytes(stdin)
        process = FORKS.Process(target=_child, args=(words(*parts), folder, env or {}, before))
        process.start()
        process.join()
        result = Result(process.exitcode, *(Path(folder, name).read_bytes().decode() for name in ("out", "err")))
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
