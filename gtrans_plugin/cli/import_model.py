"""Turn a Hugging Face model into a model folder: Marian, M2M-100, NLLB, mBART-50, T5, BART or XLM-R."""

import argparse
from pathlib import Path

from ..export.options import WritingOptions
from ..importers.options import ImportOptions
from ..store.folder import open_folder
from .outputs import Destination


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="NAME_OR_FOLDER", help="like google-t5/t5-small, or a saved model's folder")
    add("--output", action=Destination, required=True, type=Path, metavar="DIR", help="the folder to write")
    ImportOptions.add_flags(parser)
    WritingOptions.add_flags(parser)


def run(args: argparse.Namespace) -> None:
    from ..importers.huggingface import import_model

    overwrite, options = WritingOptions.from_args(args).overwrite, ImportOptions.from_args(args)
    architecture = import_model(args.model, args.output, overwrite, options)
    about = open_folder(args.output)
    print(f"wrote {args.output}, a fairseq {architecture}")
    if about.target_languages:
        sources, targets = _listed(about.source_languages), _listed(about.target_languages)
        print(f"its config or tokeniser lists these directions: {sources} to {targets}")
    print(f"its licence is {about.published['licence']!r}")


def _listed(languages: list[str]) -> str:
    return ", ".join(languages) if len(languages) <= 10 else f"{len(languages)} languages"
