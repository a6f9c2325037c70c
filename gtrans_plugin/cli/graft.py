"""Make a trained Transformer a GTrans model with the same translations, ready to fine-tune."""

import argparse
from pathlib import Path

from ..export.options import GraftOptions
from .options import add_model_arguments
from .outputs import Destination, announce


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument(
        "--output", action=Destination, required=True, type=Path, metavar="FILE", help="the checkpoint to write"
    )
    GraftOptions.add_flags(parser)


def run(args: argparse.Namespace) -> None:
    from ..export.graft import graft
    from ..loading.models import locate

    data, (path,), _ = locate(args.data, args.path)
    graft(data, path, args.output, **vars(GraftOptions.from_args(args)))
    announce(args.output)
