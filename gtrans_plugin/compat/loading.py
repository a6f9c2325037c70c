"""Checks on the checkpoints that fairseq's commands open, each with one clear line."""

from pathlib import Path
from typing import Any

from fairseq import checkpoint_utils
from fairseq.file_io import PathManager

from ..errors import InputError
from ..store.checkpoint import read_checkpoint, require_finite
from . import decoding, hooks


class MisfitError(RuntimeError):
    """Stored weights have other names or shapes than the model's."""

    @property
    def cause(self) -> str:
        return str(self).strip().rpartition("\n")[2].strip()[:200]


def check_file(stock: Any, path: Any, arg_overrides: Any = None, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """A cut, unsafe, too new or diverged file."""
    if not PathManager.path_requires_pathmanager(str(path)):
        read_checkpoint(Path(path))  # for its messages; it maps the file and reads no tensor
    state = stock(path, arg_overrides, *args, **kwargs)
    for hook in hooks.checkpoint_read:
        hook(path, arg_overrides or {}, state)
    require_finite(path, state["model"])
    return state


def name_misfit(stock: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        return stock(*args, **kwargs)
    except RuntimeError as error:
        raise MisfitError(str(error)) from None


def load_each_model(
    stock: Any,
    filenames: list[str],
    arg_overrides: Any = None,
    task: Any = None,
    strict: bool = True,
    suffix: str = "",
    num_shards: int = 1,
    state: Any = None,
) -> tuple[list[Any], Any, Any]:
    """One file at a time, so that a message can name the one at fault."""
    ensemble: list[Any] = []
    cfg = None
    for check in hooks.before_ensemble:
        check(filenames)
    for filename in filenames:
        first_shard = checkpoint_utils.get_maybe_sharded_checkpoint_filename(filename, suffix, 0, num_shards)
        if not PathManager.exists(first_shard):
            raise InputError(f"there is no checkpoint file {first_shard}")
        try:
            models, cfg, task = stock([filename], arg_overrides, task, strict, suffix, num_shards, state)
        except MisfitError as error:
            raise InputError(f"{filename} does not fit the dictionaries or the settings: {error.cause}") from None
        for hook in hooks.model_loaded:
            hook(cfg, task)
        ensemble, state = ensemble + models, None
    decoding.watch(task)
    return ensemble, cfg, task
