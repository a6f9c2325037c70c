"""Checkpoints that are whole or absent, whenever the process dies or the disk fills."""

import os
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

from fairseq.file_io import PathManager

from ..errors import InputError
from ..store.checkpoint import write_checkpoint


def save_whole(stock: Any, state: Any, filename: Any, async_write: bool = False) -> None:
    if async_write or not _is_local(filename):
        return stock(state, filename, async_write)
    _replace(Path(filename), lambda file: write_checkpoint(state, file))


def copy_whole(stock: Any, src_path: str, dst_path: str, overwrite: bool = False) -> bool:
    """fairseq renames only a save's first file into place. It copies `checkpoint_last.pt` over the old one."""
    if not (overwrite and _is_local(src_path) and _is_local(dst_path)):
        return stock(src_path, dst_path, overwrite)
    with Path(src_path).open("rb") as source:
        _replace(Path(dst_path), lambda file: shutil.copyfileobj(source, file))
    return True


def require_save_dir(_stock: Any, save_dir: str) -> None:
    """fairseq tries the folder by writing over any file named `dummy`, and fails with a traceback."""
    try:
        Path(save_dir).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=save_dir).close()
    except OSError as error:
        raise InputError(f"cannot write to --save-dir {save_dir}: {error.strerror}") from None


def _is_local(path: Any) -> bool:
    return isinstance(path, str) and not PathManager.path_requires_pathmanager(path)


def _replace(path: Path, write: Callable[[IO[bytes]], None]) -> None:
    partial = path.with_name(f"{path.name}.tmp")
    try:
        with partial.open("wb") as file:
            write(file)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror}. The earlier checkpoints are whole, and the same command resumes"
        ) from None
    finally:
        partial.unlink(missing_ok=True)
