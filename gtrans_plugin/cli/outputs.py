"""Declares, checks and opens what the commands write to."""

import argparse
import gzip
import json
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from ..files import check_outputs, staging_file
from ..files.rules import STANDARD_INPUT, STANDARD_OUTPUT
from ..files.streams import descriptor, is_stream, open_stream
from .parser import Once


class Output(Once):
    """Declares an argument as a file that the command writes, which is then checked before any work."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        super().__call__(parser, namespace, value, flag)
        vars(namespace).setdefault("written", {})[self.dest] = self

    def file(self, args: argparse.Namespace) -> Path | None:
        name = getattr(args, self.dest)
        return STANDARD_OUTPUT if str(name) == "-" else Path(name)


class Destination(Output):
    """Declares a folder or a model. The function that writes it applies the rule, since it knows what is its own."""

    def file(self, args: argparse.Namespace) -> None:
        return None


def add_output_argument(parser: argparse.ArgumentParser) -> None:
    help = "the file to write, plain or .gz (default: standard output)"
    parser.add_argument("--output", action=Output, default="-", metavar="F", help=help)


def add_json_argument(parser: argparse.ArgumentParser) -> None:
    help = "write the results as JSON too; - puts them in place of the tables"
    parser.add_argument("--json", action=Output, metavar="FILE", help=help)


def check_files(args: argparse.Namespace) -> None:
    """Applies the rule for outputs to a command's arguments. Every path that is no `Output` is an input."""
    written: dict[str, Output] = getattr(args, "written", {})
    given = {name: value for name, value in vars(args).items() if name not in written}
    values = [one for value in given.values() for one in (value if isinstance(value, list) else [value])]
    inputs = [value for value in values if isinstance(value, Path)]
    if isinstance(given.get("path"), str):
        inputs += map(Path, [given["path"], *given["path"].split(os.pathsep)])
    if "input" in given and given["input"] is None:
        inputs.append(STANDARD_INPUT)
    outputs = {output.option_strings[0]: output.file(args) for output in written.values()}
    check_outputs(outputs | {"standard output": STANDARD_OUTPUT}, inputs)


@contextmanager
def open_output(name: str) -> Iterator[IO[bytes]]:
    """Standard output for `-`, a stream, or a plain or .gz file that appears when it is complete."""
    path, is_packed = Path(name), name.endswith(".gz")
    if name == "-" or (descriptor(path) == 1 and not is_packed):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # `| head` ends the command quietly
        yield sys.stdout.buffer
    elif is_stream(path) and not is_packed:
        with open_stream(path) as stream:
            yield stream
    else:
        open_file: Any = gzip.open if is_packed else open
        with staging_file(path) as staged, open_file(staged, "wb") as stream:
            yield stream


def write_json(name: str, results: Any) -> None:
    with open_output(name) as output:
        output.write(f"{json.dumps(results, indent=2)}\n".encode())


def announce(output: Path, remark: str = "") -> None:
    """The line stays out of an output that is standard output itself."""
    print(f"wrote {output}{remark}", file=sys.stderr if descriptor(output) == 1 else sys.stdout)
