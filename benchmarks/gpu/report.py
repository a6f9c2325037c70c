"""The results of one part of the GPU benchmark. They are stored as they come, so a run that is cut keeps them."""

import os
import platform
import sys
import threading
import time
from collections.abc import Callable, Collection
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..store import Store, read, tables_in

Results = dict[str, dict[str, Any]]
Rows = tuple[list[str], list[list[object]]]  # a table's header, and its rows


def among(known: Collection[str], asked: list[str]) -> list[str]:
    """Returns the names that `--only` asks for, or all."""
    if unknown := [name for name in asked if name not in known]:
        sys.exit(f"error: --only takes {', '.join(known)}, not {unknown[0]}")
    return [name for name in known if name in asked or not asked]


def describe_machine(rehearsal: bool) -> str:
    """Names the GPU and the versions. A rehearsal hides any GPU, and otherwise the lack of one ends the benchmark."""
    if rehearsal:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # for this process and all that it starts
    import torch  # late: a table needs none

    if not (rehearsal or torch.cuda.is_available()):
        sys.exit(f"error: torch {torch.__version__} finds no CUDA GPU; --rehearse runs at a small size on the CPU")
    versions = [f"Python {platform.python_version()}", *(f"{name} {version(name)}" for name in ("torch", "numpy"))]
    return ", ".join(["CPU" if rehearsal else torch.cuda.get_device_name(), *versions])


class Report:
    """`tabulate` makes the part's table from its results so far, and leaves blank what the run has not reached."""

    def __init__(
        self, folder: Path, part: str, rehearsal: bool, method: str, tabulate: Callable[[Results], Rows]
    ) -> None:
        self.path, self.rehearsal = folder.resolve() / f"{part}.json", rehearsal
        self.results: Results = {}
        self.failures: dict[str, str] = {}
        self._table, self._tabulate, self._is_finished = f"gpu-{part}", tabulate, False
        self._store = Store(self.path, {self._table: method}, f"bash benchmarks/gpu.sh {part}")
        self._machine = describe_machine(rehearsal)
        self._start, self._lock = time.monotonic(), threading.RLock()

    def begin(self) -> None:
        try:
            self._save()
        except OSError as error:
            sys.exit(f"error: cannot write {self.path}: {error.strerror}")
        except (ValueError, LookupError, TypeError):
            sys.exit(f"error: {self.path} is not a result of gpu.sh, and would be overwritten")

    def add(self, name: str, facts: dict[str, Any]) -> None:
        with self._lock:
            self.results.setdefault(name, {}).update(facts)
            self._save()

    def fail(self, name: str, reason: str) -> None:
        with self._lock:
            self.failures[name] = reason
            self._save()

    def finish(self) -> None:
        self._is_finished = True
        self._save()

    def _save(self) -> None:
        run = {
            "rehearsal": self.rehearsal,
            "finished": self._is_finished,
            "seconds": round(time.monotonic() - self._start),
        }
        self._store.put("run", run | {"results": self.results, "failures": self.failures}, self._machine)
        self._store.put_table(self._table, *self._tabulate(self.results), machine=self._machine)


def print_report(path: Path) -> None:
    run, (table,) = read(path)["measurements"]["run"]["figures"], tables_in(path).values()
    ending = "in" if run["finished"] else "**cut short** after"
    warning = " **A rehearsal: it says nothing about a GPU.**" if run["rehearsal"] else ""
    print(f"`{path.stem}` on {table.machine}, {ending} {run['seconds']} s.{warning}\n\n{table.markdown()}\n")
    for name, reason in run["failures"].items():
        last_line = reason.rpartition("\n")[2]
        print(f"- **Failed:** `{name}`: {last_line}")
    if run["failures"]:
        print()
