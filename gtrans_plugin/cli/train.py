"""Train a translation model on your own corpus, or fine-tune one, and test it."""

import argparse
import sys
import time
from pathlib import Path

from .. import user_code
from ..errors import InputError
from ..training.flags import has_flag
from ..training.settings import Settings
from .outputs import Destination

ON_EITHER_SIDE = ("--compile", "--lora")  # of --, since fairseq-train has them too


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Flags after -- go to fairseq-train, and win over the plan's."
    add = parser.add_argument
    add("corpora", nargs="*", metavar="CORPUS", help="a prefix, or a TSV, CSV, JSON, TMX, PO, MO or XLIFF file")
    add(
        "--output",
        action=Destination,
        required=True,
        type=Path,
        metavar="DIR",
        help="the run's folder; the model will be DIR/model",
    )
    Settings.add_flags(parser)
    add("--config", type=Path, metavar="FILE", help="settings, as in an earlier DIR/config.yaml; flags win over them")
    add("--overwrite", action="store_true", help="replace the run in DIR; its model stays until the new one is ready")
    add("--dry-run", action="store_true", help="time the device and print the plan, but train and write nothing")
    add("--lora", type=int, metavar="RANK", help="with --from, train adapters of this rank, or with 0 every weight")
    add(
        "--compile",
        action=argparse.BooleanOptionalAction,
        help="compile the layers, or never (default: where a timing shows that it saves time)",
    )


def own_flags() -> list[str]:
    """Lists the flags of this command that are not for `fairseq-train`."""
    add_arguments(parser := argparse.ArgumentParser(add_help=False))
    return [name for action in parser._actions for name in action.option_strings if name not in ON_EITHER_SIDE]


def run(args: argparse.Namespace) -> None:
    started = time.monotonic()  # the imports count against --minutes
    misplaced = [name for name in own_flags() if has_flag(args.flags, name)]
    if misplaced and not user_code.named():  # a plugin may have a flag of the same name
        raise InputError(f"{misplaced[0]} is not passed on to fairseq-train; give {misplaced[0]} before --")
    from ..training.config import read_settings
    from ..training.steps import dry_run, train

    settings = read_settings(args.config) if args.config else Settings()
    flags = list(settings.flags)
    if flags[-len(args.flags) :] != args.flags:  # a run's own config.yaml already ends with its command's flags
        flags += args.flags
    plan = {**settings.plan, **{name: value for name in ("compile", "lora") if (value := vars(args)[name]) is not None}}
    settings = settings.with_given(
        vars(args) | {"corpora": args.corpora or settings.corpora, "flags": flags, "plan": plan}
    )
    try:
        (dry_run if args.dry_run else train)(settings, args.output, args.config, args.overwrite, started)
    except KeyboardInterrupt:
        if not args.dry_run:
            print("\nstopped; the same command goes on from the last finished step or validation", file=sys.stderr)
        raise
