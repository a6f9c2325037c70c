"""A `--save-dir` belongs to one run: to one at a time, and to the one whose checkpoints it holds."""

import errno
import fcntl
import logging
import re
from pathlib import Path
from typing import IO, Any

from fairseq.file_io import PathManager
from fairseq.trainer import Trainer

from ..errors import InputError
from ..files.rules import check_save_dir
from ..models.matching import Identity, refuse_differences
from ..store.checkpoint import read_checkpoint
from .defaults import LAST
from .starting import Start

logger = logging.getLogger(__name__)

_held: dict[Path, IO[bytes]] = {}


def check_folder(stock: Any, save_dir: str) -> None:
    """Applies the rule for outputs before fairseq makes the folder."""
    check_save_dir("--save-dir", Path(save_dir))
    stock(save_dir)


def claim(start: Start) -> None:
    """Locks the folder, and refuses a start that would write over the run that is there."""
    trainer, last = start.trainer, _last(start.trainer)
    if _saves(trainer):
        _lock(_own_file(trainer, ".lock"))
    if not start.state and start.path.resolve() != last.resolve():
        raise InputError(f"there is no checkpoint file {start.path} to start from")
    if trainer.cfg.checkpoint.no_save or (start.state and start.path.resolve() == last.resolve()):
        return
    is_named = trainer.cfg.checkpoint.restore_file != LAST
    if start.state and start.path.parent.resolve() == last.parent.resolve() and is_named:
        if last.is_file():  # the run is being rewound
            own = Identity.of(trainer.cfg.model, trainer.cfg.task)
            differences = Identity.stored(read_checkpoint(last)).differences(own)
            refuse_differences(last, "this run", differences, "choose another --save-dir")
    elif last.is_file():
        raise InputError(
            f"--save-dir {last.parent} holds a run, which starting from {start.path} would overwrite; "
            "leave out --restore-file and the --reset flags to resume it, or choose another folder"
        )
    elif (saved := _checkpoints(trainer)) and not _own_file(trainer, ".first-save").exists():
        raise InputError(
            f"--save-dir {last.parent} holds {saved[-1].name} but no {last.name}, and starting afresh would overwrite "
            f"it; go on with --restore-file {saved[-1]}, or choose another folder"
        )


def mark_first_save(stock: Any, settings: Any, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
    """`checkpoint_last.pt` is written last. The files of a first save that was cut short may be written over."""
    is_first = _saves(trainer) and not trainer.cfg.checkpoint.no_last_checkpoints and not _last(trainer).exists()
    if is_first:
        _own_file(trainer, ".first-save").touch()
    stock(settings, trainer, *args, **kwargs)
    if _saves(trainer):
        _own_file(trainer, ".first-save").unlink(missing_ok=True)


def _saves(trainer: Trainer) -> bool:
    """Says whether this process saves. The first rank does, and holds the folder for the others."""
    settings = trainer.cfg.checkpoint
    is_local = not PathManager.path_requires_pathmanager(settings.save_dir)
    return is_local and not settings.no_save and trainer.cfg.distributed_training.distributed_rank in (0, None)


def _own_file(trainer: Trainer, name: str) -> Path:
    """Runs with different `--checkpoint-suffix`es can share a folder."""
    return Path(trainer.cfg.checkpoint.save_dir, f"{name}{trainer.checkpoint_suffix}").resolve()


def _last(trainer: Trainer) -> Path:
    return Path(trainer.cfg.checkpoint.save_dir, f"checkpoint_last{trainer.checkpoint_suffix}.pt")


def _checkpoints(trainer: Trainer) -> list[Path]:
    """The files in the folder that this run could write over."""
    name = re.compile(rf"checkpoint(\d+|_\d+_\d+|_best|_last|\.best_.+){re.escape(trainer.checkpoint_suffix)}\.pt")
    return [path for path in sorted(_last(trainer).parent.glob("checkpoint*.pt")) if name.fullmatch(path.name)]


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
