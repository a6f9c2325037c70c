"""Add a translation model's or a language model's score to each entry of a Moses n-best list."""

import argparse
import re
from pathlib import Path

from ..errors import InputError
from ..text.lines import read_lines
from .options import add_model_arguments, add_reading_arguments, input_file, reading_options
from .outputs import open_output


def feature_name(text: str) -> str:
    if not re.fullmatch(r"[^\W_]+", text):  # Moses takes a name with _ for a sparse feature
        raise argparse.ArgumentTypeError(f"takes letters and digits, not {text!r}")
    return text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add_reading_arguments(parser)
    add = parser.add_argument
    add("--input", type=input_file, metavar="LIST", help="plain or .gz (default: standard input)")
    add("--output", default="-", metavar="LIST", help="plain or .gz (default: standard output)")
    add("--source", type=Path, metavar="F", help="the sentences that were translated, for a translation model")
    add("--name", type=feature_name, help="of the feature (default: NeuralTM0 or NeuralLM0)")
    add("--unknown-penalty", action="store_true", help="a second value: the number of words unknown to the model")


def run(args: argparse.Namespace) -> None:
    from ..inference.moses import score_nbest_list
    from ..inference.scorer import Scorer

    scorer = Scorer(args.data, args.path, **reading_options(args))
    if scorer.reads_source != bool(args.source):
        kind = "translation model, which needs" if scorer.reads_source else "language model, which takes no"
        raise InputError(f"{args.path or args.data} is a {kind} --source")
    sources = list(read_lines(args.source)) if args.source else None
    name = args.name or ("NeuralTM0" if scorer.reads_source else "NeuralLM0")
    with open_output(args.output) as output:
        lines = score_nbest_list(scorer, args.input, sources, name, args.unknown_penalty)
        output.writelines(line.encode() for line in lines)
