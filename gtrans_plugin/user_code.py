"""Imports the folder that `--user-dir` names. No checkpoint, model folder or run names code that is then loaded."""

import os
import sys
import traceback
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError

OWN_FOLDER = Path(__file__).absolute().parent

_named: list[Path] = []


def named() -> Path | None:
    """Gives the running command's `--user-dir`, for the processes that it starts."""
    return _named[-1] if _named else None


def for_fairseq() -> Path:
    """Gives the one `--user-dir` that a command of fairseq's takes, which must bring this package with it."""
    if (folder := named()) is None:
        return OWN_FOLDER
    if not any(OWN_FOLDER.name.encode() in file.read_bytes() for file in folder.rglob("*.py")):
        raise InputError(f"fairseq takes only one --user-dir, so add `import gtrans_plugin` to {folder}/__init__.py")
    return folder


@contextmanager
def using(name: str | Path | None) -> Iterator[None]:
    """Imports the folder as fairseq does, and makes it the one that `named` gives."""
    if name is None or (name == OWN_FOLDER.name and not Path(name).exists()) or Path(name).resolve() == OWN_FOLDER:
        yield
        return
    _import(folder := Path(os.path.abspath(name)))  # noqa: PTH100  (as fairseq spells it)
    _named.append(folder)
    try:
        yield
    finally:
        _named.pop()


def _import(folder: Path) -> None:
    """A fault in the folder's code becomes one line, with its place."""
    if not (folder / "__init__.py").is_file():
        problem = "is not a folder with an __init__.py" if folder.exists() else "does not exist"
        raise InputError(f"--user-dir {folder} {problem}")
    from fairseq import utils

    path = list(sys.path)
    try:
        utils.import_user_module(Namespace(user_dir=str(folder)))
    except Exception as error:
        frames = [one for one in traceback.extract_tb(error.__traceback__) if folder in Path(one.filename).parents]
        place = f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else folder
        raise InputError(f"--user-dir {place}: {type(error).__name__}: {error}") from None
    finally:
        # fairseq puts the folder's parent first, where any neighbour could take a library's place.
        sys.path.sort(key=lambda entry: entry not in path)
