"""An argument parser that drops nothing when a flag is repeated."""

import argparse
import sys
from pathlib import Path
from typing import Any

from ..errors import nearest

FILES = ("F", "FILE", "LIST", "TABLE", "CHECKPOINT", "CORPUS", "MODEL")  # as --help shows them
DESTINATIONS = ("output", "destdir")  # a script may override these, and loses no input by it


class Once(argparse.Action):
    """Lists and dictionaries add up, and a second input is refused. All else takes its last value, and says so."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, value: Any, flag: str | None = None
    ) -> None:
        assert isinstance(parser, Parser)
        earlier: Any = getattr(namespace, self.dest, None)
        if self.dest in parser.seen and value != earlier:
            if isinstance(value, list):
                value = earlier + value
            elif isinstance(value, dict):
                value = earlier | value
            elif self.dest not in DESTINATIONS and (self.type is Path or self.metavar in FILES):
                parser.error(f"{self.option_strings[0]} is given twice, but takes one value")
            else:
                print(f"{parser.prog}: {self.option_strings[0]} is given twice; {value} is used", file=sys.stderr)
        parser.seen.add(self.dest)
        setattr(namespace, self.dest, value)


class Parser(argparse.ArgumentParser):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.seen: set[str] = set()
        self.register("action", None, Once)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        self.seen = set()
        parsed, unknown = super().parse_known_args(args, namespace)
        if unknown:
            flag = unknown[0].partition("=")[0]
            hint = nearest(flag, self._option_string_actions.keys() - {"--help"}) if flag.startswith("--") else ""
            if self.get_default("passes_flags_on") and flag.startswith("--"):
                hint = f" (a flag for fairseq goes after --, as in `-- {flag}`){hint}"
            self.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
        return parsed, unknown
