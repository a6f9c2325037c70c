"""Make a trained Transformer a GTrans model with the same translations, ready to fine-tune."""

import argparse
from pathlib import Path

from .options import add_model_arguments, count
from .outputs import announce

WRITES_MODELS = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add("--output", required=True, type=Path, metavar="FILE", help="the checkpoint to write")
    add("--encoder-group-layers", type=count, metavar="N", help="layers in each encoder group (default: half of them)")
    add("--decoder-group-layers", type=count, metavar="N", help="the same for the decoder")
    add("--fade-in", type=count, default=200, metavar="N", help="updates until the lower groups count (default: 200)")
    add("--ema", action="store_true", help="take the moving average that --store-ema saved")


def run(args: argparse.Namespace) -> None:
    from ..export.graft import graft
    from ..loading.models import locate

    data, (path,), _ = locate(args.data, args.path)
    group_layers = (args.encoder_group_layers, args.decoder_group_layers)
    graft(data, path, args.output, fade_in=args.fade_in, group_layers=group_layers, ema=args.ema)
    announce(args.output)
