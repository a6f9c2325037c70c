"""What the `gtrans` command knows of each of its subcommands."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Command:
    """A subcommand adds its flags to a parser, and runs with what was parsed."""

    summary: str
    add_arguments: Callable[[argparse.ArgumentParser], None]
    run: Callable[[argparse.Namespace], None]
    passes_flags_on: bool = False  # it gets the words after `--` as `args.flags`

    @classmethod
    def of(cls, module: Any, **facts: bool) -> "Command":
        """Makes a command of a module's docstring, `add_arguments` and `run`."""
        return cls(module.__doc__, module.add_arguments, module.run, **facts)
