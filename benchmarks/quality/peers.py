"""The toolkits that a user might pick instead of `gtrans train`, each with the same small pre-LN Transformer.

They read and write text that is already cut into subwords, and none of them imports our package.
"""

import math
import os
import shutil
import subprocess
import sys
import sysconfig
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import yaml  # type: ignore[import-untyped, unused-ignore]

from .. import inputs
from ..paths import RUNS

LAYERS, WIDTH, FFN_WIDTH, HEADS = 4, 128, 256, 4
MAX_LENGTH, BEAM = 250, 5
NEVER = 10**9  # updates or epochs


@dataclass(frozen=True)
class Job:
    """One training. `text` holds `train` and `valid` in subwords, each as `.src` and `.tgt`."""

    text: Path
    folder: Path
    rate: float
    batch: int  # tokens
    updates: int
    dropout: float

    @property
    def warmup(self) -> int:
        return min(max(1, self.updates // 8), 1000)

    @property
    def model(self) -> Path:
        return self.folder / "model"


class Peer(ABC):
    title: str
    packages: Sequence[str] = ()  # for its own environment, beside those that it borrows from ours

    def prepare(self, text: Path) -> None:
        """Does what is not timed: it installs the toolkit, and brings the text into its form."""
        self.python()

    @abstractmethod
    def train(self, job: Job) -> None:
        """Trains on the CPU for the job's updates, and validates only at the end, if at all."""

    @abstractmethod
    def translate(self, job: Job, lines: list[str]) -> list[str]:
        """Translates with the last weights."""

    def python(self) -> Path:
        """Returns that of its own environment, which reads torch from ours, so that both have the same kernels."""
        if not self.packages:
            return Path(sys.executable)
        folder = RUNS / "peers" / self.title.split()[0].lower()
        python, installed, wanted = folder / "bin/python", folder / "installed.txt", "\n".join(self.packages)
        if not installed.is_file() or installed.read_text() != wanted:
            shutil.rmtree(folder, ignore_errors=True)
            inputs.call(sys.executable, "-m", "venv", "--without-pip", folder)
            inputs.call(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", *self.packages)
            (next(folder.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
            installed.write_text(wanted)
        return python

    def run(self, folder: Path, module: str, *arguments: object, lines: Sequence[str] = ()) -> list[str]:
        """Runs one of its modules with `lines` as input, and returns what it prints. The rest goes to a log."""
        folder.mkdir(parents=True, exist_ok=True)
        command = [str(word) for word in (self.python(), "-m", module, *arguments)]
        environment = os.environ | {"PYTHONPATH": "", "PYTHONUTF8": "1"}
        with (folder / "log.txt").open("a") as log:
            given = "".join(f"{line}\n" for line in lines).encode()
            result = subprocess.run(command, input=given, stdout=subprocess.PIPE, stderr=log, env=environment)
            log.write(printed := result.stdout.decode())
        if result.returncode:
            sys.exit(f"error: {self.title} failed; see {folder / 'log.txt'}")
        return printed.split("\n")[:-1]


class Fairseq(Peer):
    """It runs in our environment, since it needs the start-up repairs to be imported at all."""

    title = "stock fairseq 0.12.2"

    def prepare(self, text: Path) -> None:
        if not (text / "fairseq/valid.src-tgt.tgt.idx").exists():
            shutil.rmtree(text / "fairseq", ignore_errors=True)
            splits = ["--trainpref", text / "train", "--validpref", text / "valid", "--destdir", text / "fairseq"]
            self.run(text, "fairseq_cli.preprocess", "-s", "src", "-t", "tgt", "--joined-dictionary", *splits)

    def train(self, job: Job) -> None:
        flags = f"""--arch transformer {inputs.TINY} --encoder-normalize-before --decoder-normalize-before
            {inputs.STOCK_TRAINING} --label-smoothing 0.1 --adam-betas (0.9,0.98) --dropout {job.dropout}
            --lr {job.rate} --lr-scheduler polynomial_decay --warmup-updates {job.warmup} --max-tokens {job.batch}
            --total-num-update {job.updates} --max-update {job.updates} --cpu --num-workers 0
            --distributed-world-size 1 --disable-validation --no-epoch-checkpoints --no-progress-bar"""
        self.run(job.folder, "fairseq_cli.train", job.text / "fairseq", "--save-dir", job.model, *flags.split())

    def translate(self, job: Job, lines: list[str]) -> list[str]:
        flags = f"--cpu --beam {BEAM} --max-len-a 1.5 --max-len-b 20 --batch-size 64 --buffer-size {NEVER}".split()
        model = [job.text / "fairseq", "--path", job.model / "checkpoint_last.pt"]
        printed = self.run(job.folder, "fairseq_cli.interactive", *model, *flags, lines=lines)
        return [line.split("\t")[2] for line in printed if line.startswith("H-")]


class Sockeye(Peer):
    title = "Sockeye 3.1.34"
    packages = ("sockeye==3.1.34",)

    def prepare(self, text: Path) -> None:
        if not (text / "sockeye/data.version").exists():
            pairs = ["--source", text / "train.src", "--target", text / "train.tgt", "--max-seq-len", MAX_LENGTH + 1]
            self.run(text, "sockeye.prepare_data", *pairs, "--shared-vocab", "--output", text / "sockeye")

    def train(self, job: Job) -> None:
        flags = f"""--num-layers {LAYERS} --transformer-model-size {WIDTH} --transformer-attention-heads {HEADS}
            --transformer-feed-forward-num-hidden {FFN_WIDTH} --shared-vocab --transformer-dropout-attention 0
            --transformer-dropout-act 0 --transformer-dropout-prepost {job.dropout} --optimizer-betas 0.9:0.98
            --initial-learning-rate {job.rate} --learning-rate-scheduler-type linear-decay
            --learning-rate-warmup {job.warmup} --batch-type word --batch-size {job.batch} --max-updates {job.updates}
            --checkpoint-interval {NEVER} --decode-and-evaluate 0 --use-cpu"""
        data = ["--prepared-data", job.text / "sockeye", "--output", job.model]
        data += ["--validation-source", job.text / "valid.src", "--validation-target", job.text / "valid.tgt"]
        self.run(job.folder, "sockeye.train", *data, *flags.split())

    def translate(self, job: Job, lines: list[str]) -> list[str]:
        flags = f"--use-cpu --beam-size {BEAM} --batch-size 32 --chunk-size {len(lines)} --checkpoints 1".split()
        return self.run(job.folder, "sockeye.translate", "--models", job.model, *flags, lines=lines)


class JoeyNMT(Peer):
    """It has no linear decay, so its rate falls with the root of the updates."""

    title = "JoeyNMT 2.3.0"
    packages = ("joeynmt==2.3.0", "importlib-metadata==8.7.0", "zipp==3.23.0", "plotly==6.3.0")

    def train(self, job: Job) -> None:
        self.run(job.folder, "joeynmt", "train", self._config(job), "--skip-test")

    def translate(self, job: Job, lines: list[str]) -> list[str]:
        limit = math.ceil(1.5 * max(len(line.split()) for line in lines)) + 20
        search = {"load_model": str(job.model / "latest.ckpt"), "max_output_length": limit}
        return self.run(job.folder, "joeynmt", "translate", self._config(job, **search), lines=lines)

    def _config(self, job: Job, **search: object) -> Path:
        job.folder.mkdir(parents=True, exist_ok=True)
        words = {word for side in ("src", "tgt") for word in (job.text / f"train.{side}").read_text("utf-8").split()}
        (job.folder / "words.txt").write_text("".join(f"{word}\n" for word in sorted(words)), "utf-8")
        side = {"level": "word", "voc_file": str(job.folder / "words.txt")}
        stack = {"type": "transformer", "num_layers": LAYERS, "num_heads": HEADS, "hidden_size": WIDTH}
        stack |= {"ff_size": FFN_WIDTH, "dropout": job.dropout, "layer_norm": "pre"}
        stack["embeddings"] = {"embedding_dim": WIDTH, "scale": True, "dropout": job.dropout}
        config = {
            **{"name": "peer", "model_dir": str(job.model), "use_cuda": False},
            "data": {
                **{"train": str(job.text / "train"), "dev": str(job.text / "valid")},
                **{"src": {"lang": "src", **side}, "trg": {"lang": "tgt", **side}},
            },
            "model": {
                **{"initializer": "xavier_uniform", "embed_initializer": "xavier_uniform", "bias_initializer": "zeros"},
                **{"tied_embeddings": True, "tied_softmax": True, "encoder": stack, "decoder": stack},
            },
            "training": {
                **{"adam_betas": [0.9, 0.98], "label_smoothing": 0.1, "normalization": "tokens"},
                **{"scheduling": "warmupinversesquareroot", "learning_rate": job.rate, "learning_rate_min": 0.0},
                **{"learning_rate_warmup": job.warmup, "batch_type": "token", "batch_size": job.batch},
                **{"updates": job.updates, "epochs": NEVER, "validation_freq": NEVER},
            },
            "testing": {"beam_size": BEAM, "beam_alpha": 1.0, "batch_size": 32, **search},
        }
        (job.folder / "config.yaml").write_text(yaml.safe_dump(config), "utf-8")
        return job.folder / "config.yaml"


PEERS: dict[str, Peer] = {"fairseq": Fairseq(), "sockeye": Sockeye(), "joeynmt": JoeyNMT()}
