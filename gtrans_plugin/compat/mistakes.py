"""Mistakes on a command line of fairseq's, which end in one line and not in a traceback."""

import os
import re
import signal
import sys
import traceback
from collections import defaultdict
from functools import cache
from pathlib import Path
from types import TracebackType
from typing import Any

from fairseq import utils
from fairseq.dataclass.configs import FairseqConfig

from ..errors import InputError, system_message
from ..search.limits import check_beam
from . import hooks

# `${checkpoint.save_dir}` and `${env:HOME}` are fairseq's own references, and work.
SECTIONS = "|".join(FairseqConfig.__dataclass_fields__)
UNKNOWN_REFERENCE = re.compile(rf"\$\{{(?!(?:{SECTIONS})\.|env:)[^}}]*\}}")
# Functions of `fairseq` and `fairseq_cli` whose own errors are about flags.
CHECKS_FLAGS = ("main", "load_checkpoint", "parse_args_and_arch", "build_generator")


def parse(stock: Any, parser: Any, input_args: Any = None, parse_known: bool = False, *more: Any, **named: Any) -> Any:
    if more or any(named.values()) or parse_known:
        return stock(parser, input_args, parse_known, *more, **named)
    words = sys.argv[1:] if input_args is None else list(input_args)
    if input_args is None:
        report_mistakes_plainly()
    for word in words:
        refuse_interpolation(word)
    defaults: dict[str, Any] = {}
    for hook in hooks.flag_defaults:
        defaults |= hook(parser.parse_known_args(words)[0])
    args, unknown = stock(parser, input_args, True, modify_parser=lambda one: one.set_defaults(**defaults))
    if unknown:
        hints = (hook(parser, args, unknown[0].partition("=")[0]) for hook in hooks.flag_unknown)
        parser.error(f"unrecognized arguments: {' '.join(unknown)}{''.join(hints)}")
    check_beam(getattr(args, "beam", 1))
    for check in hooks.flags_parsed:
        check(args)
    return args


def refuse_interpolation(word: str) -> None:
    if found := UNKNOWN_REFERENCE.search(word):
        raise InputError(f"{word}: fairseq takes {found[0]} for a reference to a setting; use a name without ${{")


def load_replacements(stock: Any, path: Any) -> Any:
    """`--replace-unk` without a file should copy the source word, but gets the default of `--post-process`."""
    return stock(True if path == "@@ " else path)


def require_alignment(stock: Any, hypothesis: str, source: str, alignment: Any, table: Any, unk: str) -> str:
    """fairseq's alignments are pairs of a source and a target position, and this function of its own wants a table."""
    if unk not in hypothesis.split():
        return stock(hypothesis, source, alignment, table, unk)
    if not (len(alignment) and isinstance(alignment[0], tuple)):
        raise InputError("--replace-unk needs --print-alignment hard, to know which source word to put in")
    last = len(source.split())
    places = defaultdict(lambda: last, {target: min(place, last) for place, target in alignment})
    return stock(hypothesis, source, places, table, unk)


@cache
def report_mistakes_plainly() -> None:
    """For what the system refuses, and for what fairseq's commands check of their flags with `assert`."""
    os.environ.setdefault("HYDRA_FULL_ERROR", "1")  # or hydra prints the traceback itself
    print_traceback = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        *_, origin = traceback.extract_tb(trace) or [traceback.FrameSummary("", 0, "")]
        is_check = origin.name in CHECKS_FLAGS and origin.filename.startswith(str(Path(utils.__file__).parent))
        if isinstance(error, BrokenPipeError):
            os._exit(128 + signal.SIGPIPE)
        elif isinstance(error, OSError) and error.errno:
            print(f"error: {system_message(error)}", file=sys.stderr)
        elif is_check and isinstance(error, AssertionError | ValueError) and str(error):
            print(f"error: {str(error).partition(': {')[0]}", file=sys.stderr)  # one appends the whole config
        else:
            print_traceback(kind, error, trace)

    sys.excepthook = report
