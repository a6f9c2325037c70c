"""Translate raw text: one line out for each line in, in the same order."""

import argparse
import json
import os
import sys
from contextlib import ExitStack
from itertools import tee
from pathlib import Path

from ..files.streams import is_stream
from ..inference.options import TRANSLATION_OPTIONS, option_names
from ..inference.results import Translation
from ..text.lines import read_written_lines
from ..text.spreadsheet import spreadsheet_row
from .options import add_group_arguments, add_model_arguments, count, group_overrides, input_file
from .outputs import Output, add_output_argument, open_output
from .progress import add_progress_argument, progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, type=str, help=f"the checkpoint; join several with {os.pathsep!r} for an ensemble")
    add = parser.add_argument
    add("--input", type=input_file, metavar="F", help="UTF-8 text, plain or .gz (default: standard input)")
    add_output_argument(parser)
    add("--review", action=Output, metavar="F", help="list the lines that need review, as a TSV file")
    add("--scores", action="store_true", help="put each translation's score and a tab before it")
    add(
        "--output-format",
        choices=["text", "jsonl"],
        default="text",
        help="with jsonl, each line is an object with the scores, the confidence and the reasons for doubt",
    )
    add("--buffer-size", type=count, metavar="N", help="lines to read ahead (default: 2000, or 1 at a terminal)")
    add_progress_argument(parser)
    for title, options in TRANSLATION_OPTIONS.items():
        options.add_flags(parser.add_argument_group(title))
    add_group_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from ..inference.translator import BUFFER_SIZE, Translator

    source = args.input
    typing = source is None and sys.stdin.isatty()
    # Counting also finds a bad line before any time is spent. A pipe can be read only once.
    total = None if source is None or source.is_fifo() or source.is_char_device() else _count_lines(source)
    options = {name: getattr(args, name, None) for name in option_names()}
    options["model_overrides"] = (options["model_overrides"] or {}) | group_overrides(args) or None
    translator = Translator(args.data, args.path and _checkpoints(args.path), **options)
    is_live = args.output == "-" or is_stream(Path(args.output))
    buffer_size = args.buffer_size or (1 if typing else BUFFER_SIZE)

    number = doubtful = 0
    with ExitStack() as stack:
        output = stack.enter_context(open_output(args.output))
        review = stack.enter_context(open_output(args.review or os.devnull))
        bar = stack.enter_context(progress_bar("lines", total, hidden=args.no_progress_bar or typing))
        review.write(spreadsheet_row(["line", "source", "result", "reason"]).encode())
        lines, again = tee(read_written_lines(source))
        results = zip(translator.stream_nbest(lines, buffer_size, bar.update), again, strict=True)
        for number, (found, line) in enumerate(results, start=1):
            if (number - 1) % buffer_size == 0 and output.isatty():
                bar.clear()
            output.write(_formatted(number, line, found, args).encode())
            if is_live:
                output.flush()
            if found[0].reasons:
                doubtful += 1
                review.write(spreadsheet_row([number, line, found[0].text, "; ".join(found[0].reasons)]).encode())
    print(_summary(doubtful, number, args.review), file=sys.stderr)


def _summary(doubtful: int, lines: int, review: str | None) -> str:
    text = (
        f"{doubtful:,} of {lines:,} {'line' if lines == 1 else 'lines'} {'needs' if doubtful == 1 else 'need'} review"
    )
    if not doubtful:
        return text
    return f"{text} (see {review})" if review else f"{text} (--review FILE lists the reasons)"


def _checkpoints(joined: str) -> list[str]:
    return [joined] if Path(joined).exists() else joined.split(os.pathsep)


def _formatted(number: int, line: str, found: list[Translation], args: argparse.Namespace) -> str:
    if args.output_format == "jsonl":
        translations = [
            {
                "text": one.text,
                "score": round(one.score, 6),
                "confidence": round(one.confidence, 3),
                "reasons": one.reasons,
            }
            for one in found
        ]
        return json.dumps({"line": number, "source": line, "translations": translations}, ensure_ascii=False) + "\n"
    return "".join(f"{score:.6f}\t{text}\n" if args.scores else f"{text}\n" for text, score in found)


def _count_lines(path: Path) -> int:
    return sum(1 for _ in read_written_lines(path))
