"""Train a translation model on your own corpus, or fine-tune one, and test it."""

import argparse
import time
from dataclasses import fields, replace
from pathlib import Path

from .outputs import Destination

PASSES_FLAGS_ON = True  # those after `--`
WRITES_MODELS = True


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Flags after -- go to fairseq-train, and win over the plan's."
    add = parser.add_argument
    add("corpora", nargs="*", metavar="CORPUS", help="a prefix of two files, or a TSV, CSV, JSON lines or TMX file")
    add("--source-lang", "-s", metavar="LANG", help="the language to translate from")
    add("--target-lang", "-t", metavar="LANG", help="the language to translate into")
    add(
        "--output",
        action=Destination,
        required=True,
        type=Path,
        metavar="DIR",
        help="the run's folder; the model will be DIR/model",
    )
    add("--minutes", type=float, metavar="N", help="for the whole command (default: until validation stops improving)")
    add("--valid", metavar="CORPUS", help="validation pairs (default: held out of the corpus)")
    add("--test", metavar="CORPUS", help="test pairs (default: held out of the corpus)")
    add("--from", dest="from_model", metavar="MODEL", help="fine-tune this model folder")
    add("--monolingual", metavar="FILE", help="text in the target language, to back-translate and train on too")
    add("--columns", metavar="A,B", help="the source's and the target's column, by name or number")
    add("--config", type=Path, metavar="FILE", help="settings, as in an earlier DIR/config.yaml; flags win over them")


def run(args: argparse.Namespace) -> None:
    started = time.monotonic()  # the imports count against --minutes
    from ..training.run import train
    from ..training.settings import Settings, read_settings

    settings = read_settings(args.config) if args.config else Settings()
    given = {item.name: getattr(args, item.name, None) for item in fields(Settings)}
    changes = {name: value for name, value in given.items() if value not in (None, [])}
    changes["flags"] = [*settings.flags, *args.flags]
    train(replace(settings, **changes), args.output, args.config, started)
