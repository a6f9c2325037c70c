"""The folders that the benchmarks read and write."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
RUNS = Path(os.environ.get("GTRANS_RUNS", ROOT / "runs")).absolute()


def public_corpus(name: str) -> Path:
    """Returns a folder of `$GTRANS_DATA`, or ends the benchmark if it is not there."""
    folder = Path(os.environ.get("GTRANS_DATA", ""), name)
    if not os.environ.get("GTRANS_DATA") or not folder.is_dir():
        sys.exit(f"error: set GTRANS_DATA to a folder that holds {name}")
    return folder.absolute()
