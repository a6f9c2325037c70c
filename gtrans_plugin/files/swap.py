"""Changes several files of a folder in what is one step to anyone who looks at it."""

import ctypes
import os
import shutil
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path

from .scratch import PATTERN, scratch_folder

MOST_ENTRIES = 2000  # a folder with more, such as a home folder, is not mirrored
AT_FDCWD, RENAME_EXCHANGE = -100, 2  # Linux's


@contextmanager
def behind_stand_in(folder: Path, new: Path, outgoing: Collection[str]) -> Iterator[Path]:
    """Where `folder` is while the block changes it. Meanwhile its name leads to hard links that show the result.

    The folder then comes back, so it keeps its owner, and a shell that is in it stays there. After a kill the
    stand-in simply remains. Where the system cannot exchange two folders, the block gets `folder` itself.
    """
    with ExitStack() as stack:
        hidden = None
        try:
            if sum(1 for _ in islice(folder.rglob("*"), MOST_ENTRIES)) < MOST_ENTRIES:
                stand_in = stack.enter_context(scratch_folder(folder.parent)) / "folder"
                _mirror(folder, stand_in, {*outgoing, *(path.name for path in folder.glob(PATTERN))})
                _mirror(new, stand_in, ())
                shutil.copystat(folder, stand_in)
                _exchange(stand_in, folder)
                hidden = stand_in
        except OSError:
            pass
        yield hidden or folder
        if hidden:
            _exchange(hidden, folder)


def _mirror(source: Path, copy: Path, left_out: Collection[str]) -> None:
    def ignored(parent: str, _names: list[str]) -> Collection[str]:
        return left_out if Path(parent) == source else ()

    shutil.copytree(source, copy, symlinks=True, ignore=ignored, copy_function=os.link, dirs_exist_ok=True)


def _exchange(first: Path, second: Path) -> None:
    rename = getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)
    if rename is None or rename(AT_FDCWD, bytes(first), AT_FDCWD, bytes(second), RENAME_EXCHANGE):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
