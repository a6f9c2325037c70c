"""Runs the tests marked `cuda`, and counts those that ran. A rehearsal runs some of their twins on the CPU."""

import os
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import pytest

from ..paths import ROOT
from ..store import usable_cores
from .report import Report, Results, Rows

TABLES = {"gpu-tests": "These are the tests that are marked `cuda`."}
MOST_WORKERS = 8
REHEARSED_TESTS = 12


@dataclass(eq=False)
class Recorder:
    """A pytest plugin. A test counts once its outcome is known, and a failed teardown overrules a pass."""

    output: Report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" or not report.passed:
            self.output.add(report.nodeid, {"outcome": report.outcome})
        if report.failed:
            self.output.fail(report.nodeid, report.longreprtext[-2000:])


def choose(only: list[str]) -> list[str]:
    if missing := [name for name in only if not Path(name).exists()]:
        sys.exit(f"error: there is no test file {missing[0]}")
    return [str(Path(name).resolve()) for name in only] or [str(ROOT / "tests")]


def collect(arguments: list[str]) -> list[str]:
    command = [sys.executable, "-m", "pytest", "--collect-only", "--quiet", *arguments]
    return re.findall(r"^\S+\.py::.*", subprocess.run(command, capture_output=True, text=True).stdout, re.MULTILINE)


def cpu_twins(arguments: list[str]) -> list[str]:
    """A spread of the tests that differ from a CUDA test only by their device."""
    wanted = {re.sub(r"\bcuda\b", "cpu", test) for test in collect([*arguments, "-m", "cuda"])}
    twins = [test for test in collect([*arguments, "-m", "not cuda"]) if test in wanted]
    return twins[:: max(1, len(twins) // REHEARSED_TESTS)][:REHEARSED_TESTS]


def tabulate(results: Results) -> Rows:
    counts = Counter(test["outcome"] for test in results.values())
    ran = counts["passed"] + counts["failed"]
    return ["Tests that ran", "Passed", "Failed", "Skipped"], [
        [ran, counts["passed"], counts["failed"], counts["skipped"]]
    ]


def measure(report: Report, work: Path, paths: list[str]) -> None:
    if corpora := os.environ.get("GTRANS_DATA"):
        os.environ["GTRANS_DATA"] = str(Path(corpora).resolve())
    os.environ["OMP_NUM_THREADS"] = "1"
    # pytest names each test from its root, and reads such a name from the current folder.
    root = ROOT if all(ROOT in Path(path).parents for path in paths) else Path(os.path.commonpath(paths)).parent
    os.chdir(root)
    settings = ["--config-file", str(ROOT / "pyproject.toml"), "--rootdir", str(root)]
    tests = cpu_twins([*settings, *paths]) if report.rehearsal else [*paths, "-m", "cuda"]
    workers = ["--numprocesses", str(max(1, min(MOST_WORKERS, usable_cores() // 2)))]
    status = pytest.main([*settings, *workers, "--quiet", *tests], [Recorder(report)]) if tests else 0
    if all(result["outcome"] == "skipped" for result in report.results.values()):
        report.fail("tests", f"no test ran, and {len(report.results)} were skipped")
    elif status and not report.failures:
        report.fail("pytest", f"it ended with status {int(status)}")
