"""Append a translation model's probability to each entry of a Moses phrase table."""

import argparse

from .options import add_model_arguments, add_reading_arguments, input_file, reading_options
from .outputs import open_output


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add_reading_arguments(parser)
    add = parser.add_argument
    add("--input", type=input_file, metavar="TABLE", help="plain or .gz (default: standard input)")
    add("--output", default="-", metavar="TABLE", help="plain or .gz (default: standard output)")
    add("--unknown-penalty", action="store_true", help="also append e to the number of words unknown to the model")


def run(args: argparse.Namespace) -> None:
    from ..inference.moses import score_phrase_table
    from ..inference.scorer import Scorer

    scorer = Scorer(args.data, args.path, **reading_options(args))
    with open_output(args.output) as output:
        output.writelines(line.encode() for line in score_phrase_table(scorer, args.input, args.unknown_penalty))
