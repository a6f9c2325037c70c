"""What `gtrans` says of its own installation: its folder and its version."""

import argparse
from typing import Any

from .. import user_code
from .command import Command

USER_DIR = Command(
    "Print the folder to give to fairseq's --user-dir.",
    add_arguments=lambda parser: None,
    run=lambda args: print(user_code.for_fairseq()),
)


class PrintVersion(argparse.Action):
    """Reads the versions from the installed packages' records, so that none of them is imported."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print(f"gtrans {_version('gtrans-plugin')} (torch {_version('torch')}, fairseq {_version('fairseq')})")
        parser.exit()


def _version(distribution: str) -> str:
    from importlib.metadata import PackageNotFoundError, version

    try:
        return version(distribution)
    except PackageNotFoundError:  # a deployment may leave torch and fairseq out
        return "not installed"
