"""Write the log-probability of each given translation, or of each line under a language model."""

import argparse
import logging
import math
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError
from ..text.lines import read_aligned
from .options import add_model_arguments, add_reading_arguments, reading_options
from .outputs import open_output

if TYPE_CHECKING:
    from ..inference.scorer import Scorer

logger = logging.getLogger(__name__)

BUFFER_LINES = 2000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add_reading_arguments(parser)
    add = parser.add_argument
    add("--source", type=Path, metavar="F", help="the sources, for a translation model")
    add("--target", required=True, type=Path, metavar="F", help="the text to score, line by line")
    add("--output", default="-", metavar="F", help="plain or .gz (default: standard output)")
    add("--per-token", action="store_true", help="divide by the target's tokens, so that long lines are not worse")
    add("--no-progress-bar", action="store_true", help="show no progress bar")


def run(args: argparse.Namespace) -> None:
    from tqdm import tqdm

    from ..inference.scorer import Scorer

    files = [args.target, args.source] if args.source else [args.target]
    # Counting also finds uneven files before any time is spent. A pipe can be read only once.
    total = sum(1 for _ in read_aligned(*files)) if all(file.is_file() for file in files) else None
    scorer = Scorer(args.data, args.path, **reading_options(args))
    if scorer.reads_source != bool(args.source):
        kind = "translation model, which needs" if scorer.reads_source else "language model, which takes no"
        raise InputError(f"{args.path or args.data} is a {kind} --source")
    with open_output(args.output) as output:
        scores = _scores(scorer, read_aligned(*files), args.per_token)
        for score in tqdm(scores, total=total, unit=" lines", disable=args.no_progress_bar):
            output.write(f"{score:.4f}\n".encode())


def _scores(scorer: "Scorer", rows: Iterator[tuple[str, ...]], per_token: bool) -> Iterator[float]:
    """A line beyond the model's limit gets the worst score: a corpus that needs filtering has such lines."""
    numbered = enumerate(rows, start=1)
    while batch := dict(islice(numbered, BUFFER_LINES)):
        fitting = {number: row for number, row in batch.items() if scorer.fits(*row)}
        targets, *sources = zip(*fitting.values(), strict=True) if fitting else [()] * (1 + scorer.reads_source)
        lengths = map(len, scorer.target.encode(list(targets))) if per_token else [1] * len(targets)
        found = zip(fitting, scorer.log_probs(targets, *sources), lengths, strict=True)
        scores = {number: total / length for number, total, length in found}
        for number in batch:
            if number not in scores:
                logger.warning("line %d is beyond the model's limit, and gets -inf", number)
            yield scores.get(number, -math.inf)
