"""Turn a Hugging Face BART or XLM-R into a fairseq model folder."""

import argparse
from pathlib import Path

from ..export.options import WritingOptions
from .outputs import Destination


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="NAME_OR_FOLDER", help="like facebook/bart-base, or a saved model's folder")
    add("--output", action=Destination, required=True, type=Path, metavar="DIR", help="the folder to write")
    WritingOptions.add_flags(parser)


def run(args: argparse.Namespace) -> None:
    from ..importers.huggingface import import_model

    architecture = import_model(args.model, args.output, WritingOptions.from_args(args).overwrite)
    print(f"wrote {args.output}, a fairseq {architecture}")
