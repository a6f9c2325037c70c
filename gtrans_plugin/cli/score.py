"""The commands that score given text: lines, a Moses phrase table, or a Moses n-best list."""

import argparse
import logging
import math
import re
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError
from ..inference.options import Reading
from ..text.lines import read_aligned, read_lines
from .command import Command
from .options import add_model_arguments, input_file, reading_options
from .outputs import add_output_argument, open_output
from .progress import add_progress_argument, progress_bar

if TYPE_CHECKING:
    from ..inference.scorer import Scorer

logger = logging.getLogger(__name__)

BUFFER_LINES = 2000


def _add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    Reading.add_flags(parser)
    add_output_argument(parser)
    add_progress_argument(parser)


def _load_scorer(args: argparse.Namespace, has_source: bool | None = None) -> "Scorer":
    """`has_source` says whether `--source` was given, if the command has that flag."""
    from ..inference.scorer import Scorer

    scorer = Scorer(args.data, args.path, **reading_options(args))
    if has_source is not None and scorer.reads_source != has_source:
        kind = "translation model, which needs" if scorer.reads_source else "language model, which takes no"
        raise InputError(f"{args.path or args.data} is a {kind} --source")
    return scorer


def _write(args: argparse.Namespace, lines: Iterable[str], total: int | None = None) -> None:
    with open_output(args.output) as output, progress_bar("lines", total, args.no_progress_bar) as bar:
        for line in lines:
            output.write(line.encode())
            bar.update()


def _add_line_arguments(parser: argparse.ArgumentParser) -> None:
    _add_shared_arguments(parser)
    add = parser.add_argument
    add("--source", type=Path, metavar="F", help="the sources, for a translation model")
    add("--target", required=True, type=Path, metavar="F", help="the text to score, line by line")
    add("--per-token", action="store_true", help="divide by the target's tokens, so that long lines are not worse")


def _score_lines(args: argparse.Namespace) -> None:
    files = [args.target, args.source] if args.source else [args.target]
    rows = partial(read_aligned, *files, keeps_blank_end=True)
    # Counting also finds uneven files before any time is spent. A pipe can be read only once.
    total = sum(1 for _ in rows()) if all(file.is_file() for file in files) else None
    scores = _scores(_load_scorer(args, bool(args.source)), rows(), args.per_token)
    _write(args, (f"{score:.4f}\n" for score in scores), total)


def _scores(scorer: "Scorer", rows: Iterator[tuple[str, ...]], per_token: bool) -> Iterator[float]:
    """A line beyond the model's limit gets the worst score: a corpus that needs filtering has such lines."""
    numbered = enumerate(rows, start=1)
    while batch := dict(islice(numbered, BUFFER_LINES)):
        fitting = {number: row for number, row in batch.items() if scorer.fits(*row)}
        targets = [row[0] for row in fitting.values()]
        sources = [row[1] for row in fitting.values()] if scorer.reads_source else None
        lengths = map(len, scorer.target.encode(targets)) if per_token else [1] * len(targets)
        found = zip(fitting, scorer.log_probs(targets, sources), lengths, strict=True)
        scores = {number: total / length for number, total, length in found}
        for number in batch:
            if number not in scores:
                logger.warning("line %d is beyond the model's limit, and gets -inf", number)
            yield scores.get(number, -math.inf)


def _add_phrase_arguments(parser: argparse.ArgumentParser) -> None:
    _add_shared_arguments(parser)
    add = parser.add_argument
    add("--input", type=input_file, metavar="TABLE", help="the file to read, plain or .gz (default: standard input)")
    add("--unknown-penalty", action="store_true", help="also append exp(n), where n is the number of unknown words")


def _score_phrases(args: argparse.Namespace) -> None:
    from ..inference.moses import score_phrase_table

    _write(args, score_phrase_table(_load_scorer(args), args.input, args.unknown_penalty))


def _feature_name(text: str) -> str:
    if not re.fullmatch(r"[^\W_]+", text):  # Moses takes a name with _ for a sparse feature
        raise argparse.ArgumentTypeError(f"takes letters and digits, not {text!r}")
    return text


def _add_nbest_arguments(parser: argparse.ArgumentParser) -> None:
    _add_shared_arguments(parser)
    add = parser.add_argument
    add("--input", type=input_file, metavar="LIST", help="the file to read, plain or .gz (default: standard input)")
    add("--source", type=Path, metavar="F", help="the sentences that were translated, for a translation model")
    add("--name", type=_feature_name, help="the feature's name (default: NeuralTM0 or NeuralLM0)")
    add("--unknown-penalty", action="store_true", help="a second value: the number of words unknown to the model")


def _score_nbest(args: argparse.Namespace) -> None:
    from ..inference.moses import score_nbest_list

    scorer = _load_scorer(args, bool(args.source))
    sources = list(read_lines(args.source)) if args.source else None
    name = args.name or ("NeuralTM0" if scorer.reads_source else "NeuralLM0")
    _write(args, score_nbest_list(scorer, args.input, sources, name, args.unknown_penalty))


LINES = Command(
    "Write the log-probability of each given translation, or of each line under a language model.",
    _add_line_arguments,
    _score_lines,
)
PHRASES = Command(
    "Append a translation model's probability to each entry of a Moses phrase table.",
    _add_phrase_arguments,
    _score_phrases,
)
NBEST = Command(
    "Add a translation model's or a language model's score to each entry of a Moses n-best list.",
    _add_nbest_arguments,
    _score_nbest,
)
