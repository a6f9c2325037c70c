"""The progress bar that all commands share."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

DELAY_SECONDS = 1  # a quick command draws nothing


def add_progress_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--no-progress-bar", action="store_true", help="show no progress bar, even at a terminal")


@contextmanager
def progress_bar(unit: str, total: int | None = None, hidden: bool = False) -> Iterator[Any]:
    """Gives a tqdm bar that is drawn only if standard error is a terminal. Warnings appear above it."""
    from tqdm import tqdm
    from tqdm.contrib.logging import logging_redirect_tqdm

    with (
        tqdm(total=total, unit=f" {unit}", disable=hidden or None, delay=DELAY_SECONDS, leave=False) as bar,
        logging_redirect_tqdm(),
    ):
        yield bar
