"""The `gtrans` command: what fairseq's own commands lack.

A command imports torch or fairseq inside its `run`, so that `--help` and the other commands do not wait for them.
"""

import argparse
import logging
import os
import signal
import sys
from collections.abc import Sequence

from ..errors import InputError, system_message
from . import (
    average,
    device,
    embed,
    evaluate,
    export,
    graft,
    import_model,
    inspect_fusion,
    label,
    prepare,
    score,
    score_nbest,
    score_phrases,
    serve,
    train,
    translate,
    user_dir,
)
from .outputs import check_files
from .parser import Parser

COMMANDS = {
    "train": train,
    "prepare": prepare,
    "translate": translate,
    "serve": serve,
    "evaluate": evaluate,
    "inspect": inspect_fusion,
    "average": average,
    "export": export,
    "graft": graft,
    "import": import_model,
    "score": score,
    "score-phrases": score_phrases,
    "score-nbest": score_nbest,
    "embed": embed,
    "label": label,
    "device": device,
    "user-dir": user_dir,
}


def build_parser() -> argparse.ArgumentParser:
    parser = Parser(prog="gtrans", description=__doc__.splitlines()[0])
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        summary = command.__doc__
        command.add_arguments(commands.add_parser(name, help=summary, description=summary, allow_abbrev=False))
    return parser


def parse_arguments(words: list[str]) -> argparse.Namespace:
    """argparse would take the flags that a command passes on, after `--`, for more of its files."""
    if not (words and hasattr(COMMANDS.get(words[0]), "PASSES_FLAGS_ON")):
        return build_parser().parse_args(words)
    end = words.index("--") if "--" in words else len(words)
    args = build_parser().parse_args(words[:end])
    args.flags = words[end + 1 :]
    return args


def main(argv: Sequence[str] | None = None) -> None:
    args = parse_arguments(list(sys.argv[1:] if argv is None else argv))
    logging.basicConfig(level=logging.WARNING, format=f"gtrans {args.command}: %(message)s", force=True)
    command = COMMANDS[args.command]
    try:
        if not hasattr(command, "WRITES_MODELS"):  # those are checked where they are written, for Python's callers too
            check_files(args)
        command.run(args)
        sys.stdout.flush()
    except InputError as error:
        sys.exit(f"gtrans {args.command}: error: {error}")
    except ModuleNotFoundError as error:  # a deployment may leave torch out
        sys.exit(f"gtrans {args.command}: error: this needs {error.name}: in the checkout, run pip install .")
    except OSError as error:
        _abandon_stuck_output()
        is_pipe = isinstance(error, BrokenPipeError)
        sys.exit(128 + signal.SIGPIPE if is_pipe else f"gtrans {args.command}: error: {system_message(error)}")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _abandon_stuck_output() -> None:
    """Python would try to write it again as it ends, and complain."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
