"""Runs one part of the GPU benchmark into a file of results, or prints the tables of those files.

The peers' processes import this file again, so it must not import our package: the stock peer has to stay stock.
"""

import argparse
import importlib
import sys
from pathlib import Path

from ..paths import RUNS
from ..store import RESULTS
from .report import Report, describe_machine, print_report

PARTS = ("train", "speed", "decoding", "ranks", "tests", "quality")  # the most telling first


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="gpu.sh", usage=argparse.SUPPRESS, allow_abbrev=False)
    parser.add_argument("part", choices=[*PARTS, "table"])
    parser.add_argument("--rehearse", action="store_true", help="at a small size, on the CPU")
    parser.add_argument("--only", nargs="+", default=[], metavar="NAME", help="some of the part's cases")
    parser.add_argument("--output", type=Path, metavar="DIR", help="of the JSON (default: runs/gpu or gpu-rehearsal)")
    args = parser.parse_args()
    if args.part == "table" and args.only:
        parser.error("table takes no --only")
    args.work = RUNS / ("gpu-rehearsal" if args.rehearse else "gpu")
    args.output = args.output or args.work
    if args.rehearse and RESULTS in args.output.resolve().parents:
        parser.error("a rehearsal's figures do not belong in benchmarks/results")
    return args


def print_reports(folder: Path) -> None:
    paths = [path for part in PARTS if (path := folder / f"{part}.json").is_file()]
    if not paths:
        sys.exit(f"error: {folder} has no results; run a part first, or name its --output")
    for path in paths:
        try:
            print_report(path)
        except (ValueError, LookupError, TypeError):
            sys.exit(f"error: {path} is not a result of gpu.sh")


def main() -> None:
    args = parse()
    if args.part == "table":
        return print_reports(args.output)
    describe_machine(args.rehearse)  # without a GPU it refuses here, before the slow imports
    part = importlib.import_module(f"benchmarks.gpu.{args.part}")
    report = Report(args.output, args.part, args.rehearse, part.TABLES[f"gpu-{args.part}"], part.tabulate)
    chosen = part.choose(args.only)
    report.begin()
    part.measure(report, args.work, chosen)
    report.finish()
    print_report(report.path)
    if report.failures:
        sys.exit(f"error: {len(report.failures)} failed; {report.path} has the details")


if __name__ == "__main__":
    main()
