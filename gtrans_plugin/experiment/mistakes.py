"""Shows each job's flags to fairseq's parser before any job starts, so that a mistake costs seconds and not hours."""

import io
import os
from collections.abc import Iterable
from contextlib import redirect_stderr
from pathlib import Path

from ..errors import InputError
from .job import Job


def refuse_wrong_flags(jobs: Iterable[Job], file: Path) -> None:
    """The flags for the steps of `gtrans train` are whole only with a plan, so they wait for their run."""
    for job in jobs:
        if job.data and not job.trained.is_file():
            try:
                _parse(job.training(None).command()[1:], job.start)
            except InputError as error:
                raise InputError(f"{file}, {job.title}: {error}") from None


def _parse(words: list[str], start: str) -> None:
    from fairseq import options

    # Making the parser reads this process's own --user-dir, whose path starts at the present folder.
    parser, before = options.get_training_parser(), Path.cwd()
    os.chdir(start)
    try:
        with redirect_stderr(said := io.StringIO()):
            options.parse_args_and_arch(parser, words)
    except SystemExit:
        raise InputError(said.getvalue().rpartition("error: ")[2].partition(" (choose from")[0].strip()) from None
    finally:
        os.chdir(before)
