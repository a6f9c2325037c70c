"""The one store of results: a JSON file for each benchmark, under benchmarks/results.

A file holds the benchmark's tables, each with its method, command and machine, and the slow measurements behind them.
It is whole after every write. The stock peers' processes import this module, so it must not import our package.
"""

import fcntl
import json
import os
import platform
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from .paths import ROOT, RUNS

RESULTS = ROOT / "benchmarks/results"
REHEARSALS = RUNS / "rehearsal/results"


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    method: str
    command: str
    machine: str

    def markdown(self) -> str:
        return markdown(self.header, self.rows)


class Store:
    """One benchmark's file. `methods` names each of its tables, and says in whole sentences how it is measured."""

    def __init__(self, path: Path, methods: Mapping[str, str], command: str, again: bool = False) -> None:
        self.path, self.methods, self.command, self.again = path, methods, command, again
        self._used: set[str] = set()  # the measurements that this run has asked for
        self._machines: set[str] = set()  # of those that it has read since its last table

    @classmethod
    def of(cls, module_file: str, methods: Mapping[str, str], again: bool = False, rehearsal: bool = False) -> "Store":
        """Opens the file of the benchmark in `module_file`. A rehearsal's results stay under runs/."""
        module = Path(module_file)
        path = (REHEARSALS if rehearsal else RESULTS) / module.parent.name / f"{module.stem}.json"
        return cls(path, methods, shlex.join(["bash", "benchmarks/run.sh", module.stem, *sys.argv[1:]]), again)

    def measured(self, name: str, measure: Callable[[], Any]) -> Any:
        """Returns the stored figures of this name. If there are none, or under `again`, it measures and stores them."""
        is_first_use = name not in self._used
        self._used.add(name)
        if name not in read(self.path)["measurements"] or (self.again and is_first_use):
            self.put(name, measure())
        elif is_first_use:
            print(f"{name} is stored; --again measures it anew", file=sys.stderr)
        return self.get(name)

    def get(self, name: str) -> Any:
        """Returns the stored figures of this name, or None."""
        if (found := read(self.path)["measurements"].get(name)) is None:
            return None
        self._machines.add(found["machine"])
        return found["figures"]

    def put(self, name: str, figures: Any, machine: str = "") -> None:
        with self._changed() as content:
            content["measurements"][name] = {"machine": machine or this_machine(), "figures": figures}

    def record(self, name: str, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
        """Stores a table in place of the last one of its name, and prints it."""
        print(self.put_table(name, header, rows).markdown(), end="\n\n", flush=True)

    def put_table(self, name: str, header: Sequence[str], rows: Sequence[Sequence[object]], machine: str = "") -> Table:
        """By default the table's machines are those of the measurements read since the last one, or this one."""
        machine = machine or "; ".join(sorted(self._machines)) or this_machine()
        self._machines.clear()
        cells = [[str(cell) for cell in row] for row in rows]
        table = Table(list(header), cells, " ".join(self.methods[name].split()), self.command, machine)
        with self._changed() as content:
            content["tables"][name] = asdict(table)
        return table

    @contextmanager
    def _changed(self) -> Iterator[dict[str, Any]]:
        """The lock lets threads and processes write to one file."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield (content := read(self.path))
            text = json.dumps(content, indent=1, ensure_ascii=False)
            # A list that holds no other gets one line, so that a table reads as one in a diff.
            text = re.sub(r"\[\n((?:.*[^\[{\n]\n)+?) *\]", _on_one_line, text)
            partial = self.path.with_suffix(".partial")
            partial.write_text(text + "\n", "utf-8")
            partial.replace(self.path)
        finally:
            os.close(folder)


def _on_one_line(items: re.Match[str]) -> str:
    return "[" + " ".join(line.strip() for line in items[1].split("\n")).strip() + "]"


def read(path: Path) -> dict[str, Any]:
    return json.loads(path.read_text("utf-8")) if path.exists() else {"tables": {}, "measurements": {}}


def tables_in(path: Path) -> dict[str, Table]:
    return {name: Table(**fields) for name, fields in read(path)["tables"].items()}


def markdown(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join("| " + " | ".join(str(cell).replace("|", r"\|") for cell in line) + " |" for line in lines)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def this_machine() -> str:
    """Describes the processors and torch, and nothing that identifies the host."""
    import torch  # late: reading the store needs none

    description = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    model = re.search(r"^model name\s*: (.+)", description, re.MULTILINE)
    processor = model[1] if model else platform.machine()
    parts = [torch.cuda.get_device_name()] if torch.cuda.is_available() else []
    parts.append(f"{processor} ({torch.backends.cpu.get_cpu_capability()})")
    parts.append(f"{torch.get_num_threads()} of {usable_cores()} cores")
    return ", ".join([*parts, f"torch {version('torch')}"])
