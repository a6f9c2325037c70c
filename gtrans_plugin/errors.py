"""The error for input that a user can correct."""

import sys
from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from types import TracebackType
from typing import Any


class InputError(ValueError):
    """A bad flag, file or line. The message names it, so a traceback adds nothing."""


def require(module: str, extra: str, purpose: str) -> Any:
    """A module that one of the package's optional extras installs."""
    try:
        return import_module(module)
    except ImportError:
        raise InputError(f"{purpose} needs {module}: in the checkout, run pip install '.[{extra}]'") from None


def nearest(name: object, known: Iterable[str]) -> str:
    """The end of a message about a mistyped name."""
    found = get_close_matches(str(name), sorted(known), n=1, cutoff=0.5)
    return f"; did you mean {found[0]}?" if found else ""


def system_message(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)


def print_input_errors_plainly() -> None:
    """Makes an uncaught `InputError` end the program with one line, under fairseq's commands too."""
    print_traceback = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if isinstance(error, InputError):
            print(f"error: {error}", file=sys.stderr)
        else:
            print_traceback(kind, error, trace)

    sys.excepthook = report
