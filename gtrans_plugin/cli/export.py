"""Write a model as a folder, for ONNX Runtime, stock fairseq, CTranslate2 or transformers, or with fewer groups."""

import argparse
from dataclasses import fields
from pathlib import Path
from pkgutil import resolve_name

from ..errors import require
from ..export.options import ExportOptions
from ..store.settings import Decoding, TextRules
from .options import add_model_arguments
from .outputs import Destination, announce

FORMATS = {
    "folder": "export.folder:export_folder",
    "onnx": "export.onnx.folder:export_onnx",
    "fairseq": "export.stock:export_fairseq",
    "ctranslate2": "export.ctranslate2:export_ctranslate2",
    "huggingface": "importers.returning:export_huggingface",
    "gtrans": "export.groups:export_groups",
}
CHECKPOINT_SUFFIXES = (".pt", ".pth", ".ckpt")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add(
        "--format",
        choices=FORMATS,
        help="what to write (default: folder; for a .pt file, fairseq, or gtrans if groups are chosen)",
    )
    add(
        "--output",
        action=Destination,
        required=True,
        type=Path,
        metavar="PATH",
        help="a folder, or a file for fairseq and gtrans",
    )
    ExportOptions.add_flags(parser)
    Decoding.add_flags(parser.add_argument_group("search defaults to store in a model folder"))
    TextRules.add_flags(parser.add_argument_group("text rules to store in a model folder"))


def run(args: argparse.Namespace) -> None:
    from ..loading.models import locate

    names = [item.name for kind in (ExportOptions, Decoding, TextRules) for item in fields(kind)]
    given = {name: getattr(args, name) for name in names if name in args}
    name = args.format or _default_format(args.output, ExportOptions.from_args(args))
    if name == "onnx":
        require("onnx", "onnx", "--format onnx")
    data, (path,), _ = locate(args.data, args.path)
    resolve_name(f"gtrans_plugin.{FORMATS[name]}")(data, path, args.output, **given)
    announce(args.output)


def _default_format(output: Path, options: ExportOptions) -> str:
    names_file = not output.is_dir() and (output.suffix.lower() in CHECKPOINT_SUFFIXES or output.exists())
    if not names_file:
        return "folder"
    return "gtrans" if options.groups() else "fairseq"
