"""Decides which jobs an experiment still needs, from the files of those that are done, and keeps a pool busy."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import mean

from .design import Rules, Setting
from .grid import Entry
from .job import Job, read_json
from .pools import Pool


class Schedule:
    def __init__(self, entries: Sequence[Entry], rules: Rules) -> None:
        self.entries, self.rules = entries, rules
        self.failures: dict[tuple[str, str], tuple[Job, str]] = {}  # of this command; the next one tries them again

    def trials(self, entry: Entry, setting: Setting) -> list[Job]:
        """Returns the jobs that a setting is judged by. They do not touch the test set."""
        jobs = entry.jobs[setting]
        return [replace(job, test=None) for job in (jobs if self.rules.choose_with == "all seeds" else jobs[:1])]

    def score(self, entry: Entry, setting: Setting, by: str) -> float | None:
        """Returns a setting's mean validation score, if all its trials have one."""
        if not all(map(Job.is_done, trials := self.trials(entry, setting))):
            return None
        scores = [read_json(job.scores(job.valid))[by] for job in trials]
        return mean(scores) if all(one is not None and math.isfinite(one) for one in scores) else None

    def chosen(self, entry: Entry) -> Setting | None:
        """Returns the best setting, and the first of equals. It is None while trials are left, or if all failed."""
        if len(entry.jobs) == 1:
            return next(iter(entry.jobs))
        if self._trials_left(entry):
            return None
        by = self.rules.choose_by
        scores = {one: score for one in entry.jobs if (score := self.score(entry, one, by)) is not None}
        return (min if by == "loss" else max)(scores, key=scores.__getitem__) if scores else None

    def jobs_left(self) -> list[Job]:
        """Returns the jobs that can start now: the trials first, since others wait for them, and then seed by seed."""
        trials = [job for entry in self.entries if len(entry.jobs) > 1 for job in self._trials_left(entry)]
        chosen = [entry.jobs[setting] for entry in self.entries if (setting := self.chosen(entry))]
        finals = sorted((one for jobs in chosen for one in enumerate(jobs)), key=lambda one: one[0])
        return trials + [job for _, job in finals if self._is_left(job)]

    def first_jobs(self) -> list[Job]:
        """Returns one job for each setting of each system."""
        return [jobs[0] for entry in self.entries for jobs in entry.jobs.values()]

    def carry_out(self, pool: Pool, say: Callable[[str], None]) -> None:
        busy: set[str] = set()  # folders; two systems may share a training, and differ in how they translate
        try:
            while (left := self.jobs_left()) or busy:
                for job in left:
                    if len(busy) < pool.size and job.folder not in busy:
                        say(f"{'translating with' if job.trained.is_file() else 'training'} {job.title}")
                        pool.start(job)
                        busy.add(job.folder)
                while not (ended := pool.ended()):
                    time.sleep(pool.poll_seconds)
                for job, cause in ended:
                    busy.remove(job.folder)
                    say(self._note_end(job, cause))
        finally:
            pool.stop()

    def _note_end(self, job: Job, cause: str | None) -> str:
        if not job.is_done():
            self.failures[job.folder, job.valid.name] = job, cause or "it left no result"
            return f"failed: {job.title}: {cause or 'it left no result'} (see {job.log})"
        valid, trained = read_json(job.scores(job.valid)), read_json(job.trained)
        loss = "" if valid["loss"] is None else f", loss {valid['loss']:.3f}"
        return f"done: {job.title}: {trained['updates']:,} updates, validation BLEU {valid['BLEU']:.2f}{loss}"

    def _trials_left(self, entry: Entry) -> list[Job]:
        return [job for setting in entry.jobs for job in self.trials(entry, setting) if self._is_left(job)]

    def _is_left(self, job: Job) -> bool:
        return not (job.is_done() or (job.folder, job.valid.name) in self.failures)
