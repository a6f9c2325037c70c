"""Translate a document, or raw text: one line out for each line in, in the same order."""

import argparse
import json
import os
import sys
from contextlib import ExitStack
from itertools import tee
from pathlib import Path
from typing import TYPE_CHECKING

from ..documents import FORMATS, choose_format, declared_target, read_document, require_same_format
from ..errors import InputError
from ..files import check_outputs
from ..files.streams import is_stream
from ..inference.options import TRANSLATION_OPTIONS, option_names
from ..inference.results import Translation
from ..text.encodings import read_whole
from ..text.languages import MissingTargetError
from ..text.lines import input_name, read_written_lines
from ..text.spreadsheet import spreadsheet_row
from .options import add_model_arguments, count, input_file
from .outputs import Output, add_output_argument, open_output
from .progress import add_progress_argument, progress_bar

if TYPE_CHECKING:
    from ..inference.translator import Translator


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, type=str, help=f"the checkpoint; join several with {os.pathsep!r} for an ensemble")
    add = parser.add_argument
    add("--input", type=input_file, metavar="F", help="text or a document, plain or .gz (default: standard input)")
    add("--format", choices=FORMATS, help="what the input is (default: by its extension, or else text)")
    add("--column", metavar="NAME", help="the column of a CSV or TSV file to translate, by name or by number from 1")
    add_output_argument(parser)
    add("--review", action=Output, metavar="F", help="list the lines or segments that need review, as a TSV file")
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


def run(args: argparse.Namespace) -> None:
    format = choose_format(args.input, args.format)
    if format == "text":
        if args.column is not None:
            raise InputError("--column has no use without a CSV or TSV file")
        _translate_lines(args)
    else:
        _translate_document(args, format)


def _translate_lines(args: argparse.Namespace) -> None:
    from ..inference.translator import BUFFER_SIZE

    source = args.input
    typing = source is None and sys.stdin.isatty()
    # Counting also finds a bad line before any time is spent. A pipe can be read only once.
    total = None if source is None or source.is_fifo() or source.is_char_device() else _count_lines(source)
    translator = _translator(args)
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
    print(_summary(doubtful, number, "line", translator.runs_checks, args.review), file=sys.stderr)


def _translate_document(args: argparse.Namespace, format: str) -> None:
    from ..inference.translator import BUFFER_SIZE

    for_lines = {
        "--scores": args.scores,
        "--output-format jsonl": args.output_format == "jsonl",
        "--nbest": getattr(args, "nbest", 1) > 1,
    }
    for flag in filter(for_lines.get, for_lines):
        raise InputError(f"{flag} has no use with a document in {format}; give --format text for plain lines")
    require_same_format(format, Path(args.output))
    data = read_whole(args.input)
    try:
        translator = _translator(args)
    except MissingTargetError:
        if (target := declared_target(data, format)) is None:
            raise
        translator = _translator(argparse.Namespace(**vars(args) | {"target_lang": target}))
    document = read_document(data, format, translator.engine.languages, input_name(args.input), args.column)
    with open_output(args.output) as output, open_output(args.review or os.devnull) as review:
        with progress_bar("segments", len(document.segments), hidden=args.no_progress_bar) as bar:
            data, segments = translator.translate_document(document, args.buffer_size or BUFFER_SIZE, bar.update)
        output.write(data)
        rows = [[one.place, one.source, one.text, "; ".join(one.reasons)] for one in segments if one.reasons]
        review.write("".join(map(spreadsheet_row, [["place", "source", "result", "reason"], *rows])).encode())
    print(_summary(len(rows), len(segments), "segment", translator.runs_checks, args.review), file=sys.stderr)


def _translator(args: argparse.Namespace) -> "Translator":
    from ..inference.translator import Translator

    options = {name: getattr(args, name, None) for name in option_names()}
    translator = Translator(args.data, args.path and _checkpoints(args.path), **options)
    # Only the model's languages tell which files a prefix stands for.
    outputs = {"--output": args.output, "--review": args.review}
    files = {flag: Path(name) for flag, name in outputs.items() if name not in (None, "-")}
    check_outputs(files, translator.memory_files)
    return translator


def _summary(doubtful: int, total: int, unit: str, is_checked: bool, review: str | None) -> str:
    counted = f"{total:,} {unit if total == 1 else unit + 's'}"
    text = f"{doubtful:,} of {counted} {'needs' if doubtful == 1 else 'need'} review"
    if not is_checked:  # a low confidence and the length limit are still noticed
        text = f"{counted} translated without checks"
        text += f", and at least {doubtful:,} {'needs' if doubtful == 1 else 'need'} review" if doubtful else ""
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
