"""Write the vectors of words or phrases as JSON lines, and draw a map of them."""

import argparse
import json
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..inference.options import Reading
from ..text.lines import read_lines
from .options import add_model_arguments, count, reading_options
from .outputs import Output, add_output_argument, open_output

PLOT_POINTS = 500


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    Reading.add_flags(parser)
    add = parser.add_argument
    given = parser.add_mutually_exclusive_group().add_argument
    given("--words", type=Path, metavar="F", help="a word on each line (default: the vocabulary, commonest first)")
    given("--phrases", type=Path, metavar="F", help="a phrase on each line, in the source language")
    add("--side", choices=["source", "target"], default="source", help="whose word embeddings (default: source)")
    add_output_argument(parser)
    add("--plot", action=Output, type=Path, metavar="IMAGE", help="draw a t-SNE map as .png, .pdf or .svg")
    add("--plot-points", type=count, metavar="N", help=f"the map has the first N (default: {PLOT_POINTS})")


def run(args: argparse.Namespace) -> None:
    from ..analysis.plots import check_format, draw_map, figure, two_dimensions
    from ..inference.scorer import Scorer, TooLongError

    if args.phrases and args.side == "target":
        raise InputError("--side target has no use with --phrases: only the encoder gives their vectors")
    if args.plot_points and not args.plot:
        raise InputError("--plot-points has no use without --plot")
    if args.plot:
        check_format(args.plot)
    scorer = Scorer(args.data, args.path, **reading_options(args))
    if path := args.phrases or args.words:
        lines = list(read_lines(path))
        texts = list(filter(None, dict.fromkeys(lines)))
        if not texts:
            raise InputError(f"{path} is empty")
    else:
        texts = getattr(scorer, args.side).whole_words()
    try:
        vectors = scorer.phrase_vectors(texts) if args.phrases else scorer.word_vectors(texts, args.side)
    except TooLongError as error:
        raise InputError(f"{path}, line {lines.index(texts[error.index]) + 1}: {error}") from None

    known = vectors.isfinite().all(dim=1).nonzero().flatten().tolist()  # a word that the model cannot spell has none
    records: list[dict[str, Any]] = [{"text": text, "vector": None} for text in texts]
    for place in known:
        records[place]["vector"] = vectors[place].tolist()
    with open_output(args.output) as output:
        if args.plot:
            mapped = known[: args.plot_points or PLOT_POINTS]
            with figure(args.plot, (14, 10)) as drawn:
                points = two_dimensions(vectors[mapped].numpy())
                draw_map(drawn, [texts[place] for place in mapped], points)
            for place, point in zip(mapped, points.tolist(), strict=True):
                records[place]["map"] = point
        output.writelines(f"{json.dumps(record, ensure_ascii=False)}\n".encode() for record in records)
