"""Turn a Hugging Face BART or XLM-R into a fairseq model folder."""

import argparse
from pathlib import Path

WRITES_MODELS = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="NAME_OR_FOLDER", help="like facebook/bart-base, or a saved model's folder")
    parser.add_argument("--output", required=True, type=Path, metavar="DIR", help="the folder to write")


def run(args: argparse.Namespace) -> None:
    from ..importers.huggingface import import_model

    architecture = import_model(args.model, args.output)
    print(f"wrote {args.output}, a fairseq {architecture}")
