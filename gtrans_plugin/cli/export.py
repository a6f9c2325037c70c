"""Write a model as a folder, for ONNX Runtime, stock fairseq or CTranslate2, or with fewer groups."""

import argparse
from pathlib import Path

from ..errors import InputError, require
from .options import (
    add_codes_argument,
    add_group_arguments,
    add_model_arguments,
    add_search_arguments,
    add_text_arguments,
    group_overrides,
)
from .outputs import announce

FORMATS = ("folder", "onnx", "fairseq", "ctranslate2", "gtrans")
WRITES_MODELS = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add("--format", choices=FORMATS, help="default: fairseq, or gtrans when groups are chosen")
    add("--output", required=True, type=Path, metavar="PATH", help="a file for fairseq and gtrans, else a folder")
    add("--ema", action="store_true", help="take the moving average that --store-ema saved")
    add("--fast", action="store_true", help="for onnx: a shortlist, an earlier stop, the logit mix and int8")
    add("--shortlist", type=Path, metavar="DATA", help="the data folder to learn it from (default: the model's)")
    add_group_arguments(parser)
    add_codes_argument(parser)
    add_search_arguments(parser, "search defaults to store in a model folder")
    add_text_arguments(parser, "text rules to store in a model folder")


def run(args: argparse.Namespace) -> None:
    from ..export.ctranslate2 import export_ctranslate2
    from ..export.folder import export_folder
    from ..export.groups import export_groups
    from ..export.stock import export_fairseq
    from ..loading.models import locate
    from ..store.settings import Decoding, TextRules

    groups = group_overrides(args)
    kind = args.format or ("gtrans" if groups else "fairseq")
    if groups and kind in ("fairseq", "ctranslate2"):
        raise InputError(f"--format {kind} has no groups to choose from")
    for name in (*vars(Decoding()), *vars(TextRules()), "bpe_codes"):
        if getattr(args, name, None) is not None and kind not in ("folder", "onnx"):
            raise InputError(f"--{name.replace('_', '-')} has no use without --format folder or onnx")
    if args.fast and kind != "onnx":
        raise InputError("--fast has no use without --format onnx")
    if args.shortlist and not args.fast:
        raise InputError("--shortlist has no use without --fast")

    data, (path,), description = locate(args.data, args.path)
    if kind in ("folder", "onnx"):
        options = {"ema": args.ema, "groups": groups, "bpe_codes": args.bpe_codes}
        options["decoding"] = (description.decoding if description else Decoding()).with_given(vars(args))
        options["text"] = (description.text if description else TextRules()).with_given(vars(args))
        if kind == "onnx":
            require("onnx", "onnx", "--format onnx")
            from ..export.onnx.folder import export_onnx

            export_onnx(data, path, args.output, fast=args.fast, shortlist=args.shortlist, **options)
        else:
            export_folder(data, path, args.output, **options)
    elif kind == "gtrans":
        export_groups(data, path, args.output, groups, args.ema)
    else:
        (export_fairseq if kind == "fairseq" else export_ctranslate2)(data, path, args.output, args.ema)
    announce(args.output)
