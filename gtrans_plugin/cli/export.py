"""Write a model without fusion for stock fairseq or CTranslate2, or GTrans with fewer groups."""

import argparse
from pathlib import Path

from ..checkpoints.export import export_ctranslate2, export_fairseq, export_groups
from ..errors import InputError
from .options import add_group_arguments, group_overrides

FORMATS = {"fairseq": export_fairseq, "ctranslate2": export_ctranslate2}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("data", type=Path, metavar="D", help="the data folder that the model was trained on")
    add("--path", required=True, type=Path, metavar="CHECKPOINT", help="the checkpoint to export")
    add("--format", choices=[*FORMATS, "gtrans"], help="default: fairseq, or gtrans when groups are chosen")
    add_group_arguments(parser)
    add("--output", required=True, type=Path, metavar="PATH", help="a file, or a folder for CTranslate2")


def run(args: argparse.Namespace) -> None:
    groups = group_overrides(args)
    if groups and args.format in FORMATS:
        raise InputError(f"--format {args.format} has no groups to choose from")
    if groups or args.format == "gtrans":
        export_groups(args.data, args.path, args.output, groups)
    else:
        FORMATS[args.format or "fairseq"](args.data, args.path, args.output)
    print(f"wrote {args.output}")
