"""Translate raw text: one line out for each line in, in the same order."""

import argparse
import ast
import json
import os
import sys
from itertools import tee
from pathlib import Path
from typing import Any

from ..files.streams import is_stream
from ..text.lines import read_lines
from .options import (
    add_group_arguments,
    add_model_arguments,
    add_reading_arguments,
    add_search_arguments,
    add_text_arguments,
    bounded,
    count,
    group_overrides,
    input_file,
    reading_options,
)
from .outputs import Output, open_output

TRANSLATOR_OPTIONS = (
    *("beam", "lenpen", "max_len_a", "max_len_b", "no_repeat_ngram_size", "batch_size"),
    *("fp16", "int8", "ema", "split_sentences", "copy_spans", "glossary", "columns", "early_stop", "shortlist"),
    *("nbest", "sampling", "sampling_topk", "sampling_topp", "temperature", "seed"),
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
    add_reading_arguments(parser)
    add = parser.add_argument
    add("--input", type=input_file, metavar="F", help="UTF-8 text, plain or .gz (default: standard input)")
    add("--output", action=Output, default="-", metavar="F", help="plain or .gz (default: standard output)")
    add("--ema", action="store_true", help="use the moving average that --store-ema saved")
    add("--batch-size", type=count, default=64, metavar="N", help="sentences in a batch (default: 64)")
    add("--buffer-size", type=count, metavar="N", help="lines to read ahead (default: 2000, or 1 at a terminal)")
    add("--fp16", action="store_true", help="half precision, for a GPU")
    add("--int8", action="store_true", help="8-bit matrix products, on the CPU")
    add("--early-stop", action="store_true", help="end a search once no live beam is likely to win")
    add("--shortlist", type=Path, metavar="DATA", help="score only likely words, learnt from this data folder")
    add("--model-overrides", type=overrides, metavar="DICT", help="for example \"{'group_mix': 'logit'}\"")
    add_group_arguments(parser)
    add("--no-progress-bar", action="store_true", help="show no progress bar")
    add_text_arguments(parser, "text")
    add("--glossary", type=Path, metavar="F", help="a TSV or CSV file of terms and the translations to use for them")
    add("--columns", metavar="SOURCE,TARGET", help="the glossary's two columns, by name or by number from 1")

    add = parser.add_argument_group("several translations").add_argument
    add("--nbest", type=count, default=1, metavar="N", help="write N lines for each, best first")
    add("--scores", action="store_true", help="put each translation's score and a tab before it")
    add(
        "--output-format",
        choices=["text", "jsonl"],
        default="text",
        help="jsonl: an object, with scores, for each line",
    )
    add("--sampling", action="store_true", help="draw --nbest translations at random, in place of the search")
    add("--sampling-topk", type=count, metavar="K", help="draw from the K likeliest words")
    add("--sampling-topp", type=bounded(float, 0, 1), metavar="P", help="draw from the likeliest words that sum to P")
    add("--temperature", type=bounded(float, 0), default=1.0, metavar="T", help="above 1 flattens the probabilities")
    add("--seed", type=int, metavar="N", help="of the samples (default: 1)")


def run(args: argparse.Namespace) -> None:
    from tqdm import tqdm
    from tqdm.contrib.logging import logging_redirect_tqdm

    from ..inference.translator import Translator

    source = args.input
    typing = source is None and sys.stdin.isatty()
    # Counting also finds a bad line before any time is spent. A pipe can be read only once.
    total = None if source is None or source.is_fifo() or source.is_char_device() else _count_lines(source)
    options = {name: getattr(args, name) for name in TRANSLATOR_OPTIONS} | reading_options(args)
    options["model_overrides"] = (args.model_overrides or {}) | group_overrides(args)
    translator = Translator(args.data, args.path and _checkpoints(args.path), **options)
    is_live = args.output == "-" or is_stream(Path(args.output))
    buffer_size = args.buffer_size or (1 if typing else 2000)

    with (
        open_output(args.output) as output,
        tqdm(total=total, unit=" lines", disable=args.no_progress_bar or typing) as bar,
        logging_redirect_tqdm(),
    ):
        lines, again = tee(read_lines(source))
        results = zip(translator.stream_nbest(lines, buffer_size, bar.update), again, strict=True)
        for number, (found, line) in enumerate(results):
            if number % buffer_size == 0 and output.isatty():
                bar.clear()
            output.write(_formatted(number + 1, line, found, args).encode())
            if is_live:
                output.flush()


def _checkpoints(joined: str) -> list[str]:
    return [joined] if Path(joined).exists() else joined.split(os.pathsep)


def _formatted(number: int, line: str, found: list[Any], args: argparse.Namespace) -> str:
    if args.output_format == "jsonl":
        translations = [{"text": text, "score": round(score, 6)} for text, score in found]
        return json.dumps({"line": number, "source": line, "translations": translations}, ensure_ascii=False) + "\n"
    return "".join(f"{score:.6f}\t{text}\n" if args.scores else f"{text}\n" for text, score in found)


def _count_lines(path: Path) -> int:
    return sum(1 for _ in read_lines(path))
