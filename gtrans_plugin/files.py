"""Output that appears whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import InputError


@contextmanager
def staging_folder(destination: Path) -> Iterator[Path]:
    """An empty folder whose files move into `destination` if the block succeeds. Other files there stay."""
    is_new = not destination.exists()
    try:
        destination.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=destination) as staging:
            yield Path(staging)
            for file in Path(staging).iterdir():
                if (destination / file.name).is_file():
                    shutil.copymode(destination / file.name, file)
                file.replace(destination / file.name)
    except OSError as error:
        raise InputError(f"cannot write to {destination}: {error.strerror or error}") from None
    finally:
        if is_new and destination.is_dir() and not any(destination.iterdir()):
            destination.rmdir()


@contextmanager
def staging_file(destination: Path) -> Iterator[Path]:
    """A path to write to, which replaces `destination` if the block succeeds."""
    if destination.is_dir():
        raise InputError(f"{destination} is a folder; give the name of a file")
    if destination.exists() and not destination.is_file():
        yield destination  # a device or a pipe cannot be replaced
        return
    destination = destination.resolve()
    with staging_folder(destination.parent) as staging:
        yield staging / destination.name
