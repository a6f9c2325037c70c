"""An experiment's output folder: who may write there, and the results that go there."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from ..errors import InputError
from ..files import check_outputs
from ..files.rules import check_run_folder
from . import report
from .grid import RUNS
from .job import write_text

MARK = ".experiment"  # it shows that the folder is an experiment's, and is its lock
SLURM_LOGS, CURVES = "slurm", "curves.png"
JSON, MARKDOWN, LATEX = RESULTS = ("results.json", "results.md", "results.tex")


def check_folder(output: Path, file: Path) -> None:
    check_run_folder("--output", output)
    for name in () if (output / MARK).exists() else (RUNS, SLURM_LOGS, CURVES, *RESULTS):
        if os.path.lexists(output / name):
            raise InputError(f"--output {output} already holds {name}, and is no experiment's; choose another folder")
    check_outputs({f"--output's {name}": output / name for name in (CURVES, *RESULTS)}, [file])


@contextmanager
def holding(output: Path) -> Iterator[None]:
    output.mkdir(parents=True, exist_ok=True)
    with (output / MARK).open("ab") as mark:
        try:
            fcntl.lockf(mark, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise InputError(f"another gtrans experiment is running in {output}") from None
        except OSError:
            pass  # some network disks cannot lock
        yield


def write_results(results: report.Results, output: Path) -> list[str]:
    """Returns the names of the files that it wrote. The curves need matplotlib."""
    tables = report.tables(results)
    write_text(output / JSON, json.dumps(results, indent=1) + "\n")
    write_text(output / MARKDOWN, "\n".join(table.markdown() for table in tables))
    write_text(output / LATEX, "\n".join(table.latex() for table in tables))
    if find_spec("matplotlib") and any(system["runs"] for system in results["systems"]):
        report.draw_curves(results, output / CURVES)
        return [*RESULTS, CURVES]
    (output / CURVES).unlink(missing_ok=True)  # an earlier command's would not match the tables
    return list(RESULTS)
