"""The GPU benchmark's JSON as the tables of docs/gpu.md. What a run did not reach is left blank."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from tables import print_table

Results = dict[str, dict[str, Any]]


def print_tests(results: Results) -> None:
    counts = Counter(test["outcome"] for test in results.values())
    row = [counts["passed"] + counts["failed"], counts["passed"], counts["failed"], counts["skipped"]]
    print_table(["Tests that ran", "Passed", "Failed", "Skipped"], [row])


def speed_cells(timing: dict[str, Any] | None) -> list[str]:
    if timing is None:
        return ["", ""]
    quartiles = timing.get("speed quartiles")
    return [
        f"{timing['tokens a second']:,.0f}",
        "{1:.2f}x ({0:.2f} to {2:.2f})".format(*quartiles) if quartiles else "",
    ]


def print_speed(results: Results) -> None:
    rows = []
    for name, one in results.items():
        training = [*speed_cells(one["training"]), f"{one['peak bytes'] / 1e9:.2f}"]
        rows.append([name, f"{one['parameters'] / 1e6:.1f}M", *training, *speed_cells(one.get("decoding"))])
    print_table(["Model", "Parameters", "Training, tokens/s", "Speed", "Peak GB", "Decoding, tokens/s", "Speed"], rows)


def print_quality(results: Results) -> None:
    rows = []
    for name, one in sorted(results.items()):
        course = [one["resumed at update"], one["updates"], one["overflows"], f"{one['validation bits']:.2f}"]
        rows.append([f"`--{name}`", *course, f"{one['BLEU']:.2f}" if "BLEU" in one else ""])
    print_table(["Precision", "Resumed at", "Updates", "Overflows", "Validation, bits a token", "BLEU"], rows)


TABLES = {"tests": print_tests, "speed": print_speed, "quality": print_quality}


def print_report(path: Path) -> None:
    report = json.loads(path.read_text("utf-8"))
    versions = ", ".join(f"{name} {version}" for name, version in report["versions"].items())
    ending = "in" if report["finished"] else "**cut short** after"
    warning = " **A rehearsal: it says nothing about a GPU.**" if report["rehearsal"] else ""
    print(f"`{report['part']}` on {report['device']} ({versions}), {ending} {report['seconds']} s.{warning}\n")
    TABLES[report["part"]](report["results"])
    for name, reason in report["failures"].items():
        last_line = reason.rpartition("\n")[2]
        print(f"- **Failed:** `{name}`: {last_line}")
    if report["failures"]:
        print()
