"""Average checkpoints: the last N or best N of a folder, or a list of files."""

import argparse
from pathlib import Path

from ..errors import InputError
from ..export.options import WritingOptions
from .options import count
from .outputs import Destination, announce


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="+", type=Path, metavar="PATH", help="a --save-dir, or checkpoints or model folders"
    )
    choice = parser.add_mutually_exclusive_group()
    choice.add_argument("--last", type=count, metavar="N", help="the N latest checkpoints of the folder")
    choice.add_argument("--best", type=count, metavar="N", help="the N with the best validation score")
    parser.add_argument(
        "--output", action=Destination, required=True, type=Path, metavar="FILE", help="the checkpoint to write"
    )
    WritingOptions.add_flags(parser)


def run(args: argparse.Namespace) -> None:
    from ..export.average import average_checkpoints, best_checkpoints, last_checkpoints
    from ..store.folder import MODEL_NAME, is_model_folder

    paths = [path / MODEL_NAME if is_model_folder(path) else path for path in args.inputs]
    if args.last or args.best:
        if len(paths) > 1:
            raise InputError("--last and --best take one folder, not a list")
        paths = last_checkpoints(paths[0], args.last) if args.last else best_checkpoints(paths[0], args.best)
    elif paths[0].is_dir():
        raise InputError(f"{paths[0]} is a folder; choose from it with --last N or --best N")
    average_checkpoints(paths, args.output, WritingOptions.from_args(args).overwrite)
    announce(args.output, f", the mean of {', '.join(path.name for path in paths)}")
