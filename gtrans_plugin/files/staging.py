"""Output that appears whole or not at all, whenever the process dies or the disk fills."""

import json
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError
from .owners import owner_of
from .rules import Claim, check_output_folder, check_outputs
from .scratch import leftovers, scratch_folder
from .streams import is_stream, open_stream
from .swap import behind_stand_in

NEW = "new"
OUTPUT = "the output"  # as messages name it here
# Once a scratch folder lists the old files, its new ones are complete and must go in. The list's name tells the phase.
OUTGOING, GONE = "outgoing.json", "gone.json"


@contextmanager
def staging_folder(
    destination: Path, own_files: Callable[[Path], Collection[str]] | None = None, claim: Claim | None = None
) -> Iterator[Path]:
    """An empty folder whose files go into `destination` together, if the block succeeds. Other files there stay.

    `own_files` names those that an earlier run of the command wrote. They all go, and no other may be replaced.
    Without it, the new files replace any plain ones. A model needs a `claim`.
    """
    with _reported(destination):
        check_output_folder(OUTPUT, destination, (), (), claim=claim)
        folder = destination.resolve()
        folder.parent.mkdir(parents=True, exist_ok=True)
        clear_leftovers(folder)
        with scratch_folder(folder if folder.exists() else folder.parent) as scratch:
            (new := scratch / NEW).mkdir()
            yield new
            _verify(new, claim)
            for path in new.rglob("*"):
                _flush(path)
            if not folder.exists():
                new.rename(folder)
                return
            names = [path.name for path in new.iterdir()]
            own = own_files(folder) if own_files else [name for name in names if _is_free(folder / name)]
            check_output_folder(OUTPUT, destination, names, own, claim=claim)
            _replace_files(folder, scratch, sorted({*names, *own}))


@contextmanager
def staging_file(destination: Path, claim: Claim | None = None) -> Iterator[Path]:
    """A path to write to, which replaces `destination` if the block succeeds. A stream gets its contents."""
    with _reported(destination):
        check_outputs({OUTPUT: destination}, claim=claim)
        if is_stream(destination):
            with tempfile.TemporaryDirectory() as folder:
                yield (staged := Path(folder, destination.name))
                _verify(staged, claim)
                with staged.open("rb") as source, open_stream(destination) as stream:
                    shutil.copyfileobj(source, stream)
            return
        path = destination.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        _finish_leftovers(path.parent)
        with scratch_folder(path.parent) as scratch:
            (scratch / NEW).mkdir()
            yield (staged := scratch / NEW / path.name)
            _verify(staged, claim)
            _flush(staged)
            if path.is_file():
                shutil.copymode(path, staged)
            staged.replace(path)


def clear_leftovers(folder: Path) -> None:
    """Of runs that were killed while they wrote this folder."""
    with _reported(folder):
        _finish_leftovers(folder.resolve().parent)
        _finish_leftovers(folder)


def _verify(staged: Path, claim: Claim | None) -> None:
    if claim and claim.verify:
        claim.verify(staged)


def _is_free(path: Path) -> bool:
    return not (path.exists() and owner_of(path))


def _finish_leftovers(folder: Path) -> None:
    for scratch in leftovers(folder):
        if (scratch / NEW).is_dir() and any((scratch / name).is_file() for name in (OUTGOING, GONE)):
            _move_in(folder, scratch)


def _replace_files(folder: Path, scratch: Path, outgoing: list[str]) -> None:
    for path in (scratch / NEW).iterdir():
        if (folder / path.name).is_file():
            shutil.copymode(folder / path.name, path)
    (scratch / "draft").write_text(json.dumps(outgoing))
    with behind_stand_in(folder, scratch / NEW, outgoing) as real:
        scratch = real / scratch.name
        (scratch / "draft").replace(scratch / OUTGOING)
        try:
            _move_in(real, scratch)
        except KeyboardInterrupt:  # the old files are partly gone, and the scratch folder is about to go
            _move_in(real, scratch)
            raise


def _move_in(folder: Path, scratch: Path) -> None:
    """Every old file goes before a new one comes, so the two never meet. It can be repeated after a kill."""
    if (scratch / OUTGOING).exists():
        for name in json.loads((scratch / OUTGOING).read_bytes()):
            (folder / Path(name).name).unlink(missing_ok=True)
        (scratch / OUTGOING).replace(scratch / GONE)
    for path in sorted((scratch / NEW).iterdir()):
        path.replace(folder / path.name)


def _flush(path: Path) -> None:
    """Or a power cut could leave the new name with no contents."""
    if path.is_file():
        with path.open("rb") as file:
            os.fsync(file.fileno())


@contextmanager
def _reported(destination: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write to {destination}: {error.strerror or error}") from None
