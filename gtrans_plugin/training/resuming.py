"""What a run may start from."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..checkpoints.file import model_flags
from ..compat.hooks import Resume
from ..errors import InputError
from ..models.vocabulary import vocabulary_digests
from .vocabulary import fixed_dictionaries

logger = logging.getLogger(__name__)


@contextmanager
def check_checkpoint(run: Resume) -> Iterator[None]:
    """In fairseq a missing `--restore-file` restarts and overwrites the run, and another data folder resumes."""
    if run.state is None:
        _refuse_to_overwrite(run)
    else:
        _check_vocabulary(run, run.state)
    yield


def _check_vocabulary(run: Resume, state: dict[str, Any]) -> None:
    digest, dictionaries = model_flags(state).get("vocabulary_digest"), fixed_dictionaries(run.trainer.task)
    if digest and dictionaries and digest not in vocabulary_digests(*(one.symbols for one in dictionaries)):
        message = f"{run.path} was trained with other dictionaries than the data folder's"
        if run.keeps_optimizer:
            raise InputError(f"{message}; give the folder that it was trained on, or another --save-dir")
        logger.warning(message)


def _refuse_to_overwrite(run: Resume) -> None:
    settings = run.trainer.cfg.checkpoint
    last = Path(settings.save_dir, f"checkpoint_last{run.trainer.checkpoint_suffix}.pt")
    if run.path.resolve() == last.resolve():
        return
    if not settings.no_save and any(last.parent.glob("checkpoint*.pt")):
        raise InputError(f"there is no --restore-file {run.path}, and starting afresh would overwrite {last.parent}")
    logger.warning("there is no --restore-file %s, so training starts afresh", run.path)
