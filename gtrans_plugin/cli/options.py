"""Arguments and tables that the commands share."""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..inference.options import Reading
from ..options import COUNT, Kind


def number_type(kind: Kind) -> Callable[[str], Any]:
    """Gives argparse's `type` for a number that is no field of an `Options`."""

    def number(text: str) -> Any:
        if not kind.allows(value := kind.parser_options["type"](text)):
            raise argparse.ArgumentTypeError(f"must be {kind.description}, not {text}")
        return value

    return number


count = number_type(COUNT)


def input_file(text: str) -> Path | None:
    """`-` is standard input."""
    return None if text == "-" else Path(text)


def add_model_arguments(parser: argparse.ArgumentParser, **path_options: Any) -> None:
    parser.add_argument("data", type=Path, metavar="MODEL", help="a model folder; or, with --path, a data folder")
    defaults: dict[str, Any] = {"type": Path, "help": "the checkpoint, if MODEL is a data folder"}
    parser.add_argument("--path", metavar="CHECKPOINT", **defaults | path_options)


def reading_options(args: argparse.Namespace) -> dict[str, Any]:
    """The keywords that `Translator` and `Scorer` share."""
    return vars(Reading.from_args(args))


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], labels: Sequence[str]) -> None:
    """The labels come last, so that a long file name moves no number."""
    for row, label in zip([header, *rows], labels, strict=True):
        print("".join(f"{cell:>8}" for cell in row), label if label.isprintable() else ascii(label), sep="  ")
    print()
