"""What every format does first and last: load the model, and save a checkpoint."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fairseq.tasks import FairseqTask

from ..errors import InputError
from ..files import check_outputs, staging_file
from ..loading.models import load_model
from ..models import GTransModel
from ..store.checkpoint import save_checkpoint_as


def load_for_export(
    data: Path, path: Path, ema: bool, groups: Mapping[str, Any] | None = None
) -> tuple[Any, Any, FairseqTask]:
    """The model, its config and its task. `groups` are GTrans's `encoder_groups` and `decoder_groups`."""
    overrides = {**(groups or {}), **({"use_ema": True} if ema else {})}
    loaded = load_model(data, [path], overrides, None)
    model, config, task = loaded.model, loaded.config, loaded.task
    if groups:
        require_gtrans(model, path)
    return model, config, task


def require_gtrans(model: Any, path: Path) -> None:
    if not isinstance(model, GTransModel):
        raise InputError(f"{path} is not a GTrans model, so it has no groups")


def check_checkpoint_output(data: Path, path: Path, output: Path) -> None:
    check_outputs({"--output": output}, [data, path], is_checkpoint=True)


def save_checkpoint(state: dict[str, Any], source: Path, output: Path) -> None:
    check_outputs({"--output": output}, [source], is_checkpoint=True)
    with staging_file(output) as staged:
        save_checkpoint_as(state, staged)
