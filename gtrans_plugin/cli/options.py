"""Arguments and tables that the commands share."""

import argparse
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

Number = TypeVar("Number", int, float)


def bounded(parse: Callable[[str], Number], low: float, high: float = math.inf) -> Callable[[str], Number]:
    def number(text: str) -> Number:
        value = parse(text)
        if not (low <= value <= high and math.isfinite(value)):
            limits = f"at least {low}" if high == math.inf else f"from {low} to {high}"
            raise argparse.ArgumentTypeError(f"must be {limits}, not {text}")
        return value

    return number


count = bounded(int, 1)


def input_file(text: str) -> Path | None:
    """`-` is standard input."""
    return None if text == "-" else Path(text)


def add_model_arguments(parser: argparse.ArgumentParser, **path_options: Any) -> None:
    parser.add_argument("data", type=Path, metavar="MODEL", help="a model folder; or, with --path, a data folder")
    defaults: dict[str, Any] = {"type": Path, "help": "the checkpoint, if MODEL is a data folder"}
    parser.add_argument("--path", metavar="CHECKPOINT", **defaults | path_options)


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    """For a command that runs a model on text: the keywords that `Translator` and `Scorer` share."""
    add = parser.add_argument
    add("--target-lang", "-t", metavar="LANG", help="the language to write, for a multilingual model")
    add("--source-lang", "-s", metavar="LANG", help="the input's language, for a multilingual model")
    add("--cpu", action="store_true", help="do not use a GPU")
    add_codes_argument(parser)


def reading_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("target_lang", "source_lang", "cpu", "bpe_codes")}


def add_codes_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--bpe-codes", type=Path, metavar="F", help="subword-nmt's, for data from fairseq-preprocess")


def add_text_arguments(parser: argparse.ArgumentParser, title: str) -> None:
    """The settings of `TextRules`."""
    add, switch = parser.add_argument_group(title).add_argument, argparse.BooleanOptionalAction
    add("--split-sentences", action=switch, help="translate a line sentence by sentence (default: for a model folder)")
    add("--copy-spans", action=switch, help="copy links, emoji, tags and words that the model cannot spell (default)")


def add_search_arguments(parser: argparse.ArgumentParser, title: str) -> None:
    """The settings of `Decoding`."""
    add = parser.add_argument_group(title).add_argument
    add("--beam", type=count, metavar="N", help="beam size (default: 5)")
    add("--lenpen", type=bounded(float, -10, 10), metavar="X", help="above 1 favours long output (default: 1)")
    add("--max-len-a", type=bounded(float, 0), metavar="A", help="see --max-len-b (default: 0, or 2 for characters)")
    add("--max-len-b", type=count, metavar="B", help="at most A * source + B subwords (default: 200)")
    add("--no-repeat-ngram-size", type=bounded(int, 0), metavar="N", help="forbid repeated n-grams")


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]], labels: Sequence[str]) -> None:
    """The labels come last, so that a long file name moves no number."""
    for row, label in zip([header, *rows], labels, strict=True):
        print("".join(f"{cell:>8}" for cell in row), label if label.isprintable() else ascii(label), sep="  ")
    print()


def add_group_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--encoder-groups", type=count, metavar="N", help="use only GTrans's lowest N encoder groups")
    parser.add_argument("--decoder-groups", metavar="LIST", help="predict from these decoder groups only, like 1,2")


def group_overrides(args: argparse.Namespace) -> dict[str, Any]:
    return {
        name: getattr(args, name) for name in ("encoder_groups", "decoder_groups") if getattr(args, name) is not None
    }
