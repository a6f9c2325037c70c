"""A `--save-dir` belongs to one run: to one at a time, and to the one whose checkpoints it holds."""

import errno
import fcntl
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from fairseq.file_io import PathManager
from fairseq.trainer import Trainer

from ..compat.hooks import Resume
from ..errors import InputError

logger = logging.getLogger(__name__)

_held: dict[Path, IO[bytes]] = {}


@contextmanager
def claim(run: Resume) -> Iterator[None]:
    trainer = run.trainer
    if _saves(trainer):
        _lock(_own_file(trainer, ".lock"))
    _refuse_to_overwrite(run)
    yield


@contextmanager
def mark_first_save(trainer: Trainer) -> Iterator[None]:
    """`checkpoint_last.pt` is written last. The files of a first save that was cut short may be written over."""
    is_first = _saves(trainer) and not trainer.cfg.checkpoint.no_last_checkpoints and not _last(trainer).exists()
    if is_first:
        _own_file(trainer, ".first-save").touch()
    yield
    if _saves(trainer):
        _own_file(trainer, ".first-save").unlink(missing_ok=True)


def _saves(trainer: Trainer) -> bool:
    """The first rank does, and holds the folder for the others."""
    settings = trainer.cfg.checkpoint
    is_local = not PathManager.path_requires_pathmanager(settings.save_dir)
    return is_local and not settings.no_save and trainer.cfg.distributed_training.distributed_rank in (0, None)


def _own_file(trainer: Trainer, name: str) -> Path:
    """Runs with different `--checkpoint-suffix`es can share a folder."""
    return Path(trainer.cfg.checkpoint.save_dir, f"{name}{trainer.checkpoint_suffix}").resolve()


def _last(trainer: Trainer) -> Path:
    return Path(trainer.cfg.checkpoint.save_dir, f"checkpoint_last{trainer.checkpoint_suffix}.pt")


def _lock(path: Path) -> None:
    """This kind of lock ends with its process, is not passed to the loader's workers, and works over NFS."""
    if path in _held and path.exists():
        return
    file = path.open("ab")
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        file.close()
        if error.errno in (errno.EACCES, errno.EAGAIN):
            raise InputError(f"another training is running in --save-dir {path.parent}") from None
        logger.warning("%s cannot be locked (%s), so a second training there would not be noticed", path.parent, error)
    else:
        _held[path] = file


def _refuse_to_overwrite(run: Resume) -> None:
    settings, last = run.trainer.cfg.checkpoint, _last(run.trainer)
    is_named = settings.restore_file != "checkpoint_last.pt"
    if run.state is not None and (is_named or last.exists()):
        return
    name = re.compile(rf"checkpoint(\d+|_\d+_\d+|_best|_last|\.best_.+){re.escape(run.trainer.checkpoint_suffix)}\.pt")
    saved = [path for path in sorted(last.parent.glob("checkpoint*.pt")) if name.fullmatch(path.name)]
    if settings.no_save or not saved or _own_file(run.trainer, ".first-save").exists():
        if is_named:
            logger.warning("there is no --restore-file %s, so training starts afresh", run.path)
    elif is_named:
        raise InputError(f"there is no --restore-file {run.path}, and starting afresh would overwrite {last.parent}")
    else:
        raise InputError(
            f"--save-dir {last.parent} holds {saved[-1].name} but no {last.name}, and starting afresh would overwrite "
            f"it; go on with --restore-file {saved[-1]}, or choose another folder"
        )
