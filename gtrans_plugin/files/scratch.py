"""Hidden folders for unfinished output. Each is locked while in use, so a later run can clear a killed one's."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

PREFIX = ".partial-"
PATTERN = PREFIX + "[a-z0-9_]" * 8  # as tempfile names them


@contextmanager
def scratch_folder(parent: Path) -> Iterator[Path]:
    while True:
        folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
        with suppress(FileNotFoundError):
            handle = os.open(folder, os.O_RDONLY)
            with suppress(OSError):  # some network disks cannot lock a folder
                fcntl.flock(handle, fcntl.LOCK_EX)
            if folder.exists():  # or another run took it for a leftover, just before it was locked
                break
            os.close(handle)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        os.close(handle)


def leftovers(parent: Path) -> Iterator[Path]:
    """The scratch folders of dead runs. Each is removed once the caller has seen it."""
    for folder in sorted(parent.glob(PATTERN)):
        try:
            handle = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except OSError:
            continue
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            pass
        else:
            yield folder
            shutil.rmtree(folder, ignore_errors=True)
        finally:
            os.close(handle)
