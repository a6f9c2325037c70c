"""Translate raw text: one line out for each line in, in the same order."""

import argparse
import ast
import os
import sys
from pathlib import Path
from typing import Any

from ..text.lines import read_lines
from .options import (
    add_cpu_argument,
    add_group_arguments,
    add_model_arguments,
    add_search_arguments,
    count,
    group_overrides,
    input_file,
    open_output,
)

TRANSLATOR_OPTIONS = (
    *("beam", "lenpen", "max_len_a", "max_len_b", "no_repeat_ngram_size", "batch_size"),
    *("cpu", "fp16", "int8", "source_lang", "target_lang", "ema"),
)


def overrides(text: str) -> dict[str, Any]:
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        value = None
    if not isinstance(value, dict) or not all(isinstance(name, str) for name in value):
        raise argparse.ArgumentTypeError("must be a dictionary, like \"{'group_mix': 'logit'}\"")
    return value


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, type=str, help=f"the checkpoint; join several with {os.pathsep!r} for an ensemble")
    add_search_arguments(parser, "search (a model folder may have other defaults)")
    add_cpu_argument(parser)
    add = parser.add_argument
    add("--input", type=input_file, metavar="F", help="UTF-8 text, plain or .gz (default: standard input)")
    add("--output", default="-", metavar="F", help="plain or .gz (default: standard output)")
    add("--target-lang", "-t", metavar="LANG", help="the language to write, for a multilingual model")
    add("--source-lang", "-s", metavar="LANG", help="the input's language, for one that reads a source tag")
    add("--ema", action="store_true", help="use the moving average that --store-ema saved")
    add("--batch-size", type=count, default=64, metavar="N", help="sentences in a batch (default: 64)")
    add("--buffer-size", type=count, metavar="N", help="lines to read ahead (default: 2000, or 1 at a terminal)")
    add("--fp16", action="store_true", help="half precision, for a GPU")
    add("--int8", action="store_true", help="8-bit matrix products, on the CPU")
    add("--model-overrides", type=overrides, metavar="DICT", help="for example \"{'group_mix': 'logit'}\"")
    add_group_arguments(parser)
    add("--no-progress-bar", action="store_true", help="show no progress bar")


def run(args: argparse.Namespace) -> None:
    from fairseq import utils
    from tqdm import tqdm
    from tqdm.contrib.logging import logging_redirect_tqdm

    from ..inference.translator import Translator

    source = args.input
    typing = source is None and sys.stdin.isatty()
    # Counting also finds a bad line before any time is spent. A pipe can be read only once.
    total = None if source is None or source.is_fifo() or source.is_char_device() else _count_lines(source)
    options = {name: getattr(args, name) for name in TRANSLATOR_OPTIONS}
    options["model_overrides"] = (args.model_overrides or {}) | group_overrides(args)
    translator = Translator(args.data, args.path and utils.split_paths(args.path), **options)
    buffer_size = args.buffer_size or (1 if typing else 2000)

    with (
        open_output(args.output) as output,
        tqdm(total=total, unit=" lines", disable=args.no_progress_bar or typing) as bar,
        logging_redirect_tqdm(),
    ):
        for number, line in enumerate(translator.stream(read_lines(source), buffer_size, bar.update)):
            if number % buffer_size == 0 and output.isatty():
                bar.clear()
            output.write(f"{line}\n".encode())
            if args.output == "-":
                output.flush()


def _count_lines(path: Path) -> int:
    return sum(1 for _ in read_lines(path))
