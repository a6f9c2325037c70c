"""The JSON file of one part of the GPU benchmark. It is whole after each result, so a run that is cut keeps them."""

import json
import os
import platform
import sys
import threading
import time
from collections.abc import Collection
from importlib.metadata import version
from pathlib import Path
from typing import Any


def usable_cores() -> int:
    return len(os.sched_getaffinity(0))


def among(known: Collection[str], asked: list[str]) -> list[str]:
    """The names that `--only` asks for, or all."""
    if unknown := [name for name in asked if name not in known]:
        sys.exit(f"error: --only takes {', '.join(known)}, not {unknown[0]}")
    return [name for name in known if name in asked or not asked]


def _device_name(rehearsal: bool) -> str:
    if rehearsal:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""  # for this process and all that it starts
        return "CPU"
    import torch  # late: a table needs none

    if not torch.cuda.is_available():
        sys.exit(f"error: torch {torch.__version__} finds no CUDA GPU; --rehearse runs at a small size on the CPU")
    return torch.cuda.get_device_name()


class Report:
    def __init__(self, folder: Path, part: str, rehearsal: bool) -> None:
        self.path, self.rehearsal = folder.resolve() / f"{part}.json", rehearsal
        self.results: dict[str, dict[str, Any]] = {}
        self.failures: dict[str, str] = {}
        self._header = {
            "part": part,
            "rehearsal": rehearsal,
            "device": _device_name(rehearsal),
            "versions": {"Python": platform.python_version()} | {name: version(name) for name in ("torch", "numpy")},
            "finished": False,
        }
        self._start, self._lock = time.monotonic(), threading.RLock()

    def begin(self) -> None:
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._save()
        except OSError as error:
            sys.exit(f"error: cannot write {self.path}: {error.strerror}")

    def add(self, name: str, facts: dict[str, Any]) -> None:
        with self._lock:
            self.results.setdefault(name, {}).update(facts)
            self._save()

    def fail(self, name: str, reason: str) -> None:
        with self._lock:
            self.failures[name] = reason
            self._save()

    def finish(self) -> None:
        self._header["finished"] = True
        self._save()

    def _save(self) -> None:
        so_far = {"seconds": round(time.monotonic() - self._start), "results": self.results, "failures": self.failures}
        partial = self.path.with_suffix(".partial")
        partial.write_text(json.dumps(self._header | so_far, indent=1) + "\n")
        partial.replace(self.path)
