"""Outputs that are written to and never replaced: pipes, devices, and names such as /dev/stdout."""

import os
import re
from pathlib import Path
from typing import IO

DESCRIPTOR = re.compile(r"/(?:dev|proc/(?:self|\d+))/fd/(\d+)")
MOST_LINKS = 40


def descriptor(path: Path) -> int | None:
    """The open file of this process that the path stands for. The shell may have opened it to append."""
    for _ in range(MOST_LINKS):
        folder = os.path.realpath(path.parent)
        if found := DESCRIPTOR.fullmatch(f"{folder}/{path.name}"):
            return int(found[1])
        if not path.is_symlink():
            break
        path = Path(folder, path.readlink())
    return None


def is_stream(path: Path) -> bool:
    return descriptor(path) is not None or (path.exists() and not path.is_file() and not path.is_dir())


def open_stream(path: Path) -> IO[bytes]:
    number = descriptor(path)
    return path.open("ab") if number is None else os.fdopen(os.dup(number), "wb")
