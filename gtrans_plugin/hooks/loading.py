"""Checks on the checkpoints that fairseq's commands open, each with one clear line."""

from collections.abc import Callable
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from fairseq import checkpoint_utils
from fairseq.file_io import PathManager

from ..errors import InputError
from ..models.matching import check_ensemble
from ..store.checkpoint import read_checkpoint, require_finite, save_checkpoint_as
from . import decoding
from .vocabulary import bind_stock_model, check_direction

LARGE_FILE = 10**8  # bytes


class MisfitError(RuntimeError):
    """Stored weights have other names or shapes than the model's."""

    @property
    def cause(self) -> str:
        return str(self).strip().rpartition("\n")[2].strip()[:200]


def check_file(stock: Any, path: Any, arg_overrides: Any = None, *args: Any, **kwargs: Any) -> dict[str, Any]:
    """Refuses a cut, unsafe, too new or diverged file. The override `use_ema` takes the moving average's weights."""
    is_local = not PathManager.path_requires_pathmanager(str(path))
    mapped = read_checkpoint(Path(path)) if is_local else {}  # it reads no tensor
    if is_local and Path(path).stat().st_size >= LARGE_FILE:
        state = _with_mapped_weights(mapped, lambda rest: stock(rest, arg_overrides, *args, **kwargs))
    else:
        state = stock(path, arg_overrides, *args, **kwargs)
    if (arg_overrides or {}).get("use_ema"):
        if "ema" not in state["extra_state"]:
            raise InputError(f"{path} holds no EMA: only a run with --store-ema saves one")
        state["model"] = state["extra_state"]["ema"]
    require_finite(path, state["model"])
    return state


def _with_mapped_weights(mapped: dict[str, Any], load: Callable[[str], dict[str, Any]]) -> dict[str, Any]:
    """fairseq would read the whole file into memory, beside the model. It gets a file with the settings alone."""
    large = {name: mapped.pop(name) for name in ("model", "last_optimizer_state") if name in mapped}
    extra = mapped.get("extra_state") or {}
    averages = {name: extra.pop(name) for name in ("ema", "ema_fp32_params") if name in extra}
    with NamedTemporaryFile(suffix=".pt") as rest:
        save_checkpoint_as(mapped, Path(rest.name))
        state = load(rest.name) | large
    state["extra_state"].update(averages)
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
    """Loads one file at a time, so that a message can name the one at fault."""
    ensemble: list[Any] = []
    cfg = None
    check_ensemble(filenames)
    for filename in filenames:
        first_shard = checkpoint_utils.get_maybe_sharded_checkpoint_filename(filename, suffix, 0, num_shards)
        if not PathManager.exists(first_shard):
            raise InputError(f"there is no checkpoint file {first_shard}")
        try:
            models, cfg, task = stock([filename], arg_overrides, task, strict, suffix, num_shards, state)
        except MisfitError as error:
            raise InputError(f"{filename} does not fit the dictionaries or the settings: {error.cause}") from None
        bind_stock_model(cfg.model, task)
        check_direction(cfg, task)
        ensemble, state = ensemble + models, None
    decoding.watch(task)
    return ensemble, cfg, task
