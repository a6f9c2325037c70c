"""A pool that sends each job to SLURM, through submitit. Its jobs outlive the command, and the next one finds them."""

import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import InputError, require
from .job import Job, write_text
from .pools import Share, cause_of_failure, start_worker

SUBMITTED = "slurm-job"  # in a run's folder, the number of its job while that is out
USUAL_MINUTES = 240
MOST_REQUEUES = 100


class Task:
    """What a node runs. submitit calls `checkpoint` at the time limit or a pre-emption, and queues the task again."""

    def __init__(self, job: Job, share: Share) -> None:
        self.job, self.share = job, share

    def __call__(self) -> str | None:
        return cause_of_failure(self.job, start_worker(self.job, self.share).wait())

    def checkpoint(self) -> Any:
        return _submitit().helpers.DelayedSubmission(self)


def _submitit() -> Any:
    return require("submitit", "slurm", "--slurm")


class SlurmPool:
    """`options` are sbatch's, without their dashes."""

    poll_seconds = 2.0

    def __init__(
        self, folder: Path, options: Mapping[str, str], cores: int | None, gpus: int | None, jobs: int | None
    ) -> None:
        gpus = 1 if gpus is None else gpus
        self.share, self.size = Share(cores or (4 * gpus if gpus else 1), gpus), jobs or sys.maxsize
        self._folder, self._options = folder.absolute(), dict(options)
        minutes = self._options.pop("time", str(USUAL_MINUTES))
        if not (minutes.isdecimal() and int(minutes) > 1):
            raise InputError(f"--slurm time={minutes} must be a whole number of minutes, at least 2")
        self._minutes = int(minutes)
        self._running: list[tuple[Job, Any]] = []
        self._adopted: set[str] = set()

    def start(self, job: Job) -> None:
        note = Path(job.folder, SUBMITTED)
        if note.is_file():
            sent = _submitit().SlurmJob(self._folder, note.read_text().strip())
            if not sent.done(force_check=True) and sent.state != "UNKNOWN":
                self._adopted.add(sent.job_id)
                self._running.append((job, sent))
                return
        submitit = _submitit()
        try:
            executor = submitit.SlurmExecutor(self._folder, max_num_timeout=MOST_REQUEUES)
            executor.update_parameters(
                job_name="gtrans",
                time=self._minutes,
                cpus_per_task=self.share.cores,
                gpus_per_node=None if "gres" in self._options else self.share.gpus or None,
                additional_parameters=self._options,
            )
            sent = executor.submit(Task(job, self.share))
        except RuntimeError as error:
            raise InputError(f"--slurm: {' '.join(str(error).split())}") from None
        self._running.append((job, sent))
        write_text(note, sent.job_id)

    def ended(self) -> list[tuple[Job, str | None]]:
        over = [one for one in self._running if one[1].done()]
        self._running = [one for one in self._running if one not in over]
        results = []
        for job, sent in over:
            Path(job.folder, SUBMITTED).unlink(missing_ok=True)
            if (cause := _cause(sent)) is None and sent.job_id in self._adopted and not job.is_done():
                self.start(job)  # the earlier command had asked less of it
            else:
                results.append((job, cause))
        return results

    def stop(self) -> None:
        for job, sent in self._running:
            with suppress(OSError):
                sent.cancel(check=False)
                Path(job.folder, SUBMITTED).unlink(missing_ok=True)


def _cause(sent: Any) -> str | None:
    if sent.paths.result_pickle.exists():
        with suppress(RuntimeError):
            return sent.result()
    return f"SLURM's job {sent.job_id} ended as {sent.state}; its own log is {sent.paths.stderr}"
