"""The error for input that a user can correct."""

import sys
from types import TracebackType


class InputError(ValueError):
    """A bad flag, file or line. The message names it, so a traceback adds nothing."""


def print_input_errors_plainly() -> None:
    """Makes an uncaught `InputError` end the program with one line, under fairseq's commands too."""
    print_traceback = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if isinstance(error, InputError):
            print(f"error: {error}", file=sys.stderr)
        else:
            print_traceback(kind, error, trace)

    sys.excepthook = report
