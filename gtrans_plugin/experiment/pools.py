"""Where jobs run. A pool starts them, and says which have ended; this one fills the machine's cores or GPUs."""

import os
import re
import signal
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..device import Device, visible_gpus
from ..errors import InputError
from ..machine import core_quota, jobs_in_memory, usable_cores
from ..training.launch import end_with_parent
from .job import Job

WORKER = (sys.executable, "-m", f"{__package__}.worker")
ERROR_LINE = re.compile(r"^(?:\S+: )?error: (.+)|^([\w.]+(?:Error|Exception): .+)", re.MULTILINE)
LAST_BYTES = 20_000  # of a log, which hold the cause of a failure


@dataclass(frozen=True)
class Share:
    """The processors that one job gets."""

    cores: int
    gpus: int

    def __str__(self) -> str:
        count, noun = (self.gpus, "GPU") if self.gpus else (self.cores, "core")
        return f"1 {noun}" if count == 1 else f"{count} {noun}s"


class Pool(Protocol):
    share: Share
    size: int  # the jobs that may run at once
    poll_seconds: float

    def start(self, job: Job) -> None: ...

    def ended(self) -> list[tuple[Job, str | None]]:
        """Returns the jobs that have ended since the last call, each with the cause if it failed."""

    def stop(self) -> None:
        """Ends the jobs that are running."""


def start_worker(
    job: Job, share: Share, cores: Sequence[int] = (), gpus: Sequence[str] = (), jobs: int = 1
) -> subprocess.Popen[bytes]:
    """Starts a job's process, which ends with this one. Without `cores` and `gpus`, it gets those that this one has."""
    environment = (
        os.environ | Device(is_gpu=share.gpus > 0).environment(jobs) | {"PYTHONUTF8": "1", "PYTHONUNBUFFERED": "1"}
    )
    environment |= dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS"], str(share.cores))
    if gpus or not share.gpus:
        environment["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)
    if search_path := environment.get("PYTHONPATH"):
        environment["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, search_path.split(os.pathsep)))
    tie = end_with_parent()

    def prepare() -> None:
        if tie:
            tie()
        if cores and hasattr(os, "sched_setaffinity"):
            os.sched_setaffinity(0, cores)

    Path(job.folder).mkdir(parents=True, exist_ok=True)
    with job.log.open("ab") as log:
        return subprocess.Popen(
            [*WORKER, job.as_json()],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=job.folder,  # Python would import from the user's folder
            env=environment,
            preexec_fn=prepare,
            start_new_session=True,  # Ctrl-C is for this process, which then ends its jobs
        )


def cause_of_failure(job: Job, exit_code: int) -> str | None:
    if exit_code == 0:
        return None
    if exit_code < 0:
        return f"it was ended by {signal.Signals(-exit_code).name}"
    end = job.log.read_bytes()[-LAST_BYTES:].decode(errors="replace").strip()
    errors = ["".join(found) for found in ERROR_LINE.findall(end)]
    return (errors[-1] if errors else end.rpartition("\n")[2])[:500]


class LocalPool:
    """Gives each job cores and GPUs of its own, out of those that this process may use."""

    poll_seconds = 0.1

    def __init__(self, cores: int | None, gpus: int | None, jobs: int | None) -> None:
        usable, cards = usable_cores(), visible_gpus()
        budget = min(len(usable), core_quota() or len(usable))
        gpus = min(1, len(cards)) if gpus is None else gpus
        if gpus > len(cards) or (cores or 1) > len(usable):
            asked = f"--gpus {gpus}" if gpus > len(cards) else f"--cores {cores}"
            raise InputError(f"{asked} is more than there is: {len(usable)} usable cores and {len(cards)} GPUs")
        most = len(cards) // gpus if gpus else max(1, budget // (cores or 1))
        self.size = min(most, jobs or jobs_in_memory() or most)
        cores = cores or (max(1, budget // most) if gpus else 1)
        self.share = Share(cores, gpus)
        # Jobs keep to cores of their own only if they fill the machine: another command would pick the same cores.
        is_full = self.size * cores == len(usable)
        self._free = [
            (usable[at * cores : (at + 1) * cores] if is_full else [], cards[at * gpus : (at + 1) * gpus])
            for at in range(self.size)
        ]
        self._running: list[tuple[Job, subprocess.Popen[bytes], tuple[list[int], list[str]]]] = []

    def start(self, job: Job) -> None:
        place = self._free.pop(0)
        self._running.append((job, start_worker(job, self.share, *place, jobs=self.size), place))

    def ended(self) -> list[tuple[Job, str | None]]:
        over = [one for one in self._running if one[1].poll() is not None]
        self._running = [one for one in self._running if one not in over]
        self._free += [place for _, _, place in over]
        return [(job, cause_of_failure(job, process.returncode)) for job, process, _ in over]

    def stop(self) -> None:
        for _, process, _ in self._running:
            process.terminate()
        for _, process, _ in self._running:
            process.wait()
