"""Turn raw parallel text into a joint SentencePiece model and a fairseq data folder."""

import argparse
import os
import re
from pathlib import Path

from ..prepare import SplitReport, prepare
from .options import bounded, count


def language(text: str) -> str:
    # fairseq reads the pair back from names such as train.de-en.de.idx.
    if not re.fullmatch(r"[\w-]+", text):
        raise argparse.ArgumentTypeError(f"takes letters, digits, _ and -, not {text!r}")
    return text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--source-lang", "-s", required=True, type=language, metavar="LANG", help="suffix of the source files")
    add("--target-lang", "-t", required=True, type=language, metavar="LANG", help="suffix of the target files")
    add("--trainpref", required=True, metavar="P", help="training text: P.LANG or P.LANG.gz")
    add("--validpref", metavar="P", help="validation text")
    add("--testpref", metavar="P", help="test text")
    add("--destdir", required=True, type=Path, metavar="D", help="the folder to write")
    add("--vocab-size", type=bounded(int, 5, 10**7), default=8000, metavar="N", help="subwords (default: 8000)")
    add(
        "--character-coverage",
        type=bounded(float, 0.98, 1),
        default=1.0,
        metavar="X",
        help="share of the text whose characters get a subword (default: 1; 0.9995 suits Chinese)",
    )
    add("--max-length", type=count, default=1024, metavar="N", help="drop longer pairs (default: 1024 subwords)")
    add("--workers", type=bounded(int, 1, 1024), default=os.cpu_count() or 1, metavar="N", help="threads")


def run(args: argparse.Namespace) -> None:
    prefixes = {split: getattr(args, f"{split}pref") for split in ("train", "valid", "test")}
    reports = prepare(
        (args.source_lang, args.target_lang),
        {split: prefix for split, prefix in prefixes.items() if prefix is not None},
        args.destdir,
        args.vocab_size,
        args.character_coverage,
        args.max_length,
        args.workers,
    )
    for split, report in reports.items():
        print(describe(split, report))
    print(f"wrote {args.destdir}")


def describe(split: str, report: SplitReport) -> str:
    line = (
        f"{split}: {report.pairs:,} pairs, {report.source_tokens:,} source and {report.target_tokens:,} "
        f"target tokens, {report.unknown_tokens:,} unknown"
    )
    if report.empty_pairs or report.long_pairs:
        verb = "kept" if split == "test" else "dropped"
        line += f"; {verb} {report.empty_pairs:,} empty and {report.long_pairs:,} over-long pairs"
    return line
