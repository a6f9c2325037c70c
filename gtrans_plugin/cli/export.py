"""Write a model as a folder that runs anywhere, for stock fairseq or CTranslate2, or with fewer groups."""

import argparse
from pathlib import Path

from ..errors import InputError
from .options import (
    add_codes_argument,
    add_group_arguments,
    add_model_arguments,
    add_search_arguments,
    add_text_arguments,
    group_overrides,
)

FORMATS = ("folder", "fairseq", "ctranslate2", "gtrans")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add("--format", choices=FORMATS, help="default: fairseq, or gtrans when groups are chosen")
    add("--output", required=True, type=Path, metavar="PATH", help="a folder for folder and ctranslate2, else a file")
    add("--ema", action="store_true", help="take the moving average that --store-ema saved")
    add_group_arguments(parser)
    add_codes_argument(parser)
    add_search_arguments(parser, "search defaults to store in a model folder")
    add_text_arguments(parser, "text rules to store in a model folder")


def run(args: argparse.Namespace) -> None:
    from ..checkpoints.folder import Decoding, TextRules, with_given
    from ..checkpoints.load import locate
    from ..export.ctranslate2 import export_ctranslate2
    from ..export.folder import export_folder
    from ..export.groups import export_groups
    from ..export.stock import export_fairseq

    groups = group_overrides(args)
    kind = args.format or ("gtrans" if groups else "fairseq")
    if groups and kind in ("fairseq", "ctranslate2"):
        raise InputError(f"--format {kind} has no groups to choose from")
    for name in (*vars(Decoding()), *vars(TextRules()), "bpe_codes"):
        if getattr(args, name, None) is not None and kind != "folder":
            raise InputError(f"--{name.replace('_', '-')} has no use without --format folder")

    data, (path,), description = locate(args.data, args.path)
    if kind == "folder":
        decoding = with_given(description.decoding if description else Decoding(), vars(args))
        text = with_given(description.text if description else TextRules(), vars(args))
        export_folder(
            data, path, args.output, ema=args.ema, groups=groups, decoding=decoding, text=text, bpe_codes=args.bpe_codes
        )
    elif kind == "gtrans":
        export_groups(data, path, args.output, groups, args.ema)
    else:
        (export_fairseq if kind == "fairseq" else export_ctranslate2)(data, path, args.output, args.ema)
    print(f"wrote {args.output}")
