"""Train a grid of systems, settings and seeds from a YAML file, and write the table of results."""

import argparse
import re
import shlex
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from .. import user_code
from ..errors import InputError
from ..options import WHOLE
from .options import count, number_type
from .outputs import Destination

if TYPE_CHECKING:
    from ..experiment.pools import Pool
    from ..experiment.schedule import Schedule


def sbatch_option(text: str) -> tuple[str, str]:
    if not (found := re.fullmatch(r"([a-z][a-z_-]*)=(.+)", text)):
        raise argparse.ArgumentTypeError(
            f"takes sbatch's options without their dashes, like partition=gpu, not {text!r}"
        )
    return found[1], found[2]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="the experiment, in YAML")
    add(
        "--output",
        action=Destination,
        type=Path,
        metavar="DIR",
        help="the folder for the runs and the results (default: runs/ and the file's name)",
    )
    only = parser.add_mutually_exclusive_group().add_argument
    only("--dry-run", action="store_true", help="check the flags and list the runs, but train and write nothing")
    only("--so-far", action="store_true", help="print the tables of the finished runs, but train and write nothing")
    add("--jobs", type=count, metavar="N", help="the most runs at a time (default: as many as fit)")
    add("--cores", type=count, metavar="N", help="the cores of each run (default: 1, and more beside a GPU)")
    add(
        "--gpus",
        type=number_type(WHOLE),
        metavar="N",
        help="the GPUs of each run; 0 trains on the CPU (default: 1 if there are any, and on SLURM)",
    )
    add(
        "--slurm",
        nargs="*",
        type=sbatch_option,
        metavar="NAME=VALUE",
        help="send the runs to SLURM, with these options of sbatch, like partition=gpu; time is in minutes",
    )


def run(args: argparse.Namespace) -> None:
    from ..experiment.design import read_design

    design = read_design(args.file)  # before the slow imports, so that a mistake shows at once
    from ..experiment import folder, report
    from ..experiment.grid import Grid
    from ..experiment.mistakes import refuse_wrong_flags
    from ..experiment.schedule import Schedule

    output = args.output or Path("runs", args.file.stem)
    folder.check_folder(output, args.file)
    pool = _pool(args, output / folder.SLURM_LOGS)
    schedule = Schedule(Grid(design, output, user_code.named(), str(pool.share)).entries, design.rules)
    if args.so_far:
        return print(report.as_text(report.gather(schedule)))
    refuse_wrong_flags(schedule.first_jobs(), args.file)
    if args.dry_run:
        return _list_runs(schedule, pool)
    with folder.holding(output):
        try:
            schedule.carry_out(pool, partial(print, file=sys.stderr, flush=True))
        except KeyboardInterrupt:
            print("\nstopped; the same command goes on from each run's last checkpoint", file=sys.stderr)
            raise
        results = report.gather(schedule)
        print(report.as_text(results))
        print(f"wrote {', '.join(folder.write_results(results, output))} in {output}")
    if len({run["code"] for system in results["systems"] for run in system["runs"]}) > 1:
        print("gtrans itself changed between these runs; a run whose folder is deleted trains again", file=sys.stderr)
    if failures := list(schedule.failures.values()):
        (job, cause), *_ = failures
        raise InputError(
            f"{len(failures)} of the runs failed, and the same command tries them again. The first is {job.title}: "
            f"{cause} (see {job.log})"
        )


def _pool(args: argparse.Namespace, slurm_logs: Path) -> "Pool":
    from ..experiment.pools import LocalPool
    from ..experiment.slurm import SlurmPool

    sizes = args.cores, args.gpus, args.jobs
    return LocalPool(*sizes) if args.slurm is None else SlurmPool(slurm_logs, dict(args.slurm), *sizes)


def _list_runs(schedule: "Schedule", pool: "Pool") -> None:
    trainings, waiting = set(), 0
    for entry in schedule.entries:
        chosen = schedule.chosen(entry)
        known = {one: entry.jobs[one] if one == chosen else schedule.trials(entry, one) for one in entry.jobs}
        for job in (job for jobs in known.values() for job in jobs):
            is_trained = job.trained.is_file()
            state = "done" if job.is_done() else "to translate" if is_trained else "to train"
            print(f"{state}: {job.title}\n  {shlex.join(job.flags)}\n  in {job.folder}")
            trainings |= set() if is_trained else {job.folder}
        first = next(iter(entry.jobs))
        if not chosen and (later := len(entry.jobs[first]) - len(known[first])):
            print(f"then: {entry.name}, {later} more seeds at the chosen setting")
            waiting += later
    at_once = "" if pool.size == sys.maxsize else f", {pool.size} at a time"
    print(f"trainings left: {len(trainings) + waiting}, each with {pool.share}{at_once}")
