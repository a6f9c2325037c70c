"""Runs `fairseq-train` and reads its log. Every training that Python starts goes through here."""

import ctypes
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import sysconfig
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from .. import user_code
from ..device import FULL_PRECISION, LAST_CHECKPOINT, Device
from ..errors import InputError
from ..store.checkpoint import read_checkpoint, updates_of

USER_DIR = user_code.OWN_FOLDER
RECORD = re.compile(r"\| INFO \| (\w+) \| (\{.*\})$")
PR_SET_PDEATHSIG = 1  # of Linux's prctl


class CrashError(InputError):
    """fairseq-train ended with an error."""


@dataclass(frozen=True)
class Training:
    """One run of `fairseq-train`. It resumes from `save_dir`, and adds to the log there.

    With a `device`, it gets that device's launcher, environment and flags. Without one, `flags` are all that it gets.
    """

    data: Path
    save_dir: Path
    flags: Sequence[str]
    device: Device | None = None
    user_dir: Path | None = field(default_factory=user_code.for_fairseq)

    @property
    def log(self) -> Path:
        return self.save_dir / "train.log"

    @property
    def last_checkpoint(self) -> Path:
        return self.save_dir / LAST_CHECKPOINT

    @property
    def environment(self) -> dict[str, str]:
        return self.device.environment() if self.device else {}

    def command(self) -> list[str]:
        launcher, chosen = [_script("fairseq-train")], []
        plugin = ["--user-dir", str(self.user_dir)] if self.user_dir else []
        save_dir = ["--save-dir", str(self.save_dir.absolute())]
        if self.device:
            # An environment that borrows another's torch has no torchrun, and one rank needs none.
            names = ["fairseq-train", "torchrun"] if self.device.ranks > 1 else ["fairseq-train"]
            launcher = self.device.launcher(*map(_script, names))
            chosen = self.device.training_flags([*save_dir, *self.flags])
        given = [word for word in self.flags if plugin or word != FULL_PRECISION]  # stock fairseq has no such flag
        return [*launcher, str(self.data.absolute()), *plugin, *save_dir, *chosen, *given]

    def shell_line(self) -> str:
        settings = [f"{name}={shlex.quote(value)}" for name, value in self.environment.items()]
        return " ".join([*settings, shlex.join(self.command())])

    def run(self, watch: Callable[[str], None] | None = None) -> None:
        """Trains to the end. `watch` gets each line of the log as it is written, and can stop the run by raising."""
        self.save_dir.mkdir(parents=True, exist_ok=True)
        reason = last = ""
        with self.log.open("a", encoding="utf-8", buffering=1) as log, self._start() as process:
            assert process.stdout is not None
            try:
                for line in process.stdout:
                    log.write(line)
                    last = line.strip() or last
                    if re.match(r"(\[rank\d+\]: )?(\S+: )?(error|[\w.]+Error): ", line):
                        reason = reason or last  # torchrun's own report comes after the cause
                    if watch:
                        watch(line)
                process.wait()
            finally:
                process.terminate()
        if process.returncode < 0:
            reason = f"it was ended by {signal.Signals(-process.returncode).name}"
        if process.returncode:
            raise CrashError(f"fairseq-train failed: {(reason or last).split('error: ', 1)[-1][:500]} (see {self.log})")

    def _start(self) -> "subprocess.Popen[str]":
        return subprocess.Popen(
            self.command(),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env={**os.environ, **self.environment},
            preexec_fn=end_with_parent(),
        )

    def seconds_trained(self) -> float:
        """Returns the time up to the last checkpoint, over all the restarts."""
        if not self.last_checkpoint.is_file():
            return 0.0
        return float(read_checkpoint(self.last_checkpoint)["extra_state"]["previous_training_time"])

    def updates_trained(self) -> int:
        """Counts the updates up to the last checkpoint."""
        return updates_of(self.last_checkpoint) if self.last_checkpoint.is_file() else 0

    def records(self, tag: str) -> list[dict[str, float]]:
        """Returns what was logged as JSON under `train_inner` or `valid`, without what a restart went back over."""
        records: list[dict[str, float]] = []
        for line in self.log.read_text("utf-8", "replace").splitlines() if self.log.is_file() else ():
            if record := parse_record(line, tag):
                while records and records[-1]["num_updates"] >= record["num_updates"]:
                    records.pop()
                records.append(record)
        return records


def parse_record(line: str, tag: str) -> dict[str, float] | None:
    """Returns the numbers in a line of the log, if it is a record with that tag."""
    found = RECORD.search(line)
    if not found or found[1] != tag:
        return None
    try:
        values: dict[str, Any] = json.loads(found[2])
        return {name.removeprefix(f"{tag}_"): float(value) for name, value in values.items() if value != "None"}
    except (ValueError, TypeError):  # a killed run's half line, or two ranks' lines in one
        return None


def _script(name: str) -> str:
    """Finds this Python's own copy of a command, though its environment may not be activated."""
    own = shutil.which(name, path=sysconfig.get_path("scripts"))
    if own is None and shutil.which(name) is None:
        raise InputError(f"there is no command {name} beside this Python, or on the PATH")
    return name if own is None or own == shutil.which(name) else own


def end_with_parent() -> Callable[[], None] | None:
    """Ties a training to its caller. One that outlived it would write to the same checkpoints as the next one."""
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(PR_SET_PDEATHSIG, int(signal.SIGTERM))
