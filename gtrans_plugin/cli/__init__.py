"""The `gtrans` command: what fairseq's own commands lack.

A command imports torch or fairseq inside its `run`, so that `--help` and the other commands do not wait for them.
"""

import argparse
import io
import logging
import os
import signal
import sys
import threading
from collections.abc import Sequence

from .. import user_code
from ..errors import InputError, system_message
from . import (
    average,
    check,
    contract,
    device,
    embed,
    evaluate,
    experiment,
    export,
    graft,
    import_model,
    inspect_fusion,
    installation,
    label,
    prepare,
    score,
    serve,
    train,
    translate,
)
from .command import Command
from .outputs import check_files
from .parser import Parser

COMMANDS = {
    "train": Command.of(train, passes_flags_on=True),
    "check": Command.of(check),
    "prepare": Command.of(prepare),
    "translate": Command.of(translate),
    "serve": Command.of(serve),
    "evaluate": Command.of(evaluate),
    "experiment": Command.of(experiment),
    "inspect": Command.of(inspect_fusion),
    "average": Command.of(average),
    "export": Command.of(export),
    "graft": Command.of(graft),
    "import": Command.of(import_model),
    "score": score.LINES,
    "score-phrases": score.PHRASES,
    "score-nbest": score.NBEST,
    "embed": Command.of(embed),
    "label": Command.of(label),
    "contract": Command.of(contract, passes_flags_on=True),
    "device": Command.of(device, passes_flags_on=True),
    "user-dir": installation.USER_DIR,
}


def build_parser() -> argparse.ArgumentParser:
    parser = Parser(prog="gtrans", description=__doc__.splitlines()[0])
    parser.add_argument(
        "--version",
        action=installation.PrintVersion,
        nargs=0,
        default=argparse.SUPPRESS,
        help="print the versions of gtrans, torch and fairseq",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        summary = command.summary
        own = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        own.set_defaults(passes_flags_on=command.passes_flags_on)
        command.add_arguments(own)
        own.add_argument("--user-dir", metavar="DIR", help="import this plugin first: your own models, parts or tasks")
    return parser


def parse_arguments(words: list[str]) -> argparse.Namespace:
    """argparse would take the flags that a command passes on, after `--`, for more of its files."""
    if not (words and words[0] in COMMANDS and COMMANDS[words[0]].passes_flags_on):
        return build_parser().parse_args(words)
    end = words.index("--") if "--" in words else len(words)
    args = build_parser().parse_args(words[:end])
    args.flags = words[end + 1 :]
    return args


def main(argv: Sequence[str] | None = None) -> None:
    if argv is None:
        _use_utf8()
        sys.unraisablehook = _interrupt_again
    args = parse_arguments(list(sys.argv[1:] if argv is None else argv))
    logging.basicConfig(level=logging.WARNING, format=f"gtrans {args.command}: %(message)s", force=True)
    command = COMMANDS[args.command]
    try:
        check_files(args)
        with user_code.using(args.user_dir):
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


def _interrupt_again(lost: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C during a finaliser. It is sent again later, since this hook would drop it too."""
    if lost.exc_type is KeyboardInterrupt:
        threading.Timer(0.01, os.kill, (os.getpid(), signal.SIGINT)).start()
    else:
        sys.__unraisablehook__(lost)


def _use_utf8() -> None:
    """Under an ASCII locale, starts again in Python's UTF-8 mode, which covers arguments, paths, streams and children.

    Under any other, what the terminal's encoding lacks is printed as an escape.
    """
    if sys.getfilesystemencoding() == "ascii" and os.environ.get("PYTHONUTF8") != "1":
        os.execve(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]], os.environ | {"PYTHONUTF8": "1"})
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors == "strict":
        sys.stdout.reconfigure(errors="backslashreplace")


def _abandon_stuck_output() -> None:
    """Python would try to write it again as it ends, and complain."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
