"""Mistakes on a command line of fairseq's, which end in one line and not in a traceback."""

import os
import re
import signal
import sys
import traceback
from functools import cache
from pathlib import Path
from types import TracebackType

from fairseq import utils
from fairseq.dataclass.configs import FairseqConfig

from ..errors import InputError, system_message

# `${checkpoint.save_dir}` and `${env:HOME}` are fairseq's own references, and work.
SECTIONS = "|".join(FairseqConfig.__dataclass_fields__)
UNKNOWN_REFERENCE = re.compile(rf"\$\{{(?!(?:{SECTIONS})\.|env:)[^}}]*\}}")
# Functions of `fairseq` and `fairseq_cli` whose own errors are about flags.
CHECKS_FLAGS = ("main", "load_checkpoint", "parse_args_and_arch", "build_model", "build_generator")


def refuse_interpolation(word: str) -> None:
    if found := UNKNOWN_REFERENCE.search(word):
        raise InputError(f"{word}: fairseq takes {found[0]} for a reference to a setting; use a name without ${{")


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
