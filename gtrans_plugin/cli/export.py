"""Write a model without fusion as a stock fairseq Transformer, or for CTranslate2."""

import argparse
from pathlib import Path

from ..checkpoints.export import export_ctranslate2, export_fairseq

FORMATS = {"fairseq": export_fairseq, "ctranslate2": export_ctranslate2}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="D", help="the data folder that the model was trained on")
    add("--path", required=True, type=Path, metavar="CHECKPOINT", help="the checkpoint to export")
    add("--format", choices=FORMATS, default="fairseq", help="default: fairseq")
    add("--output", required=True, type=Path, metavar="PATH", help="a file for fairseq, a folder for CTranslate2")


def run(args: argparse.Namespace) -> None:
    FORMATS[args.format](args.data, args.path, args.output)
    print(f"wrote {args.output}")
