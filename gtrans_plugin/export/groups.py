"""`--format gtrans`: a GTrans checkpoint with fewer groups."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..store.checkpoint import read_checkpoint, without_training_state
from .source import check_checkpoint_output, load_for_export, require_gtrans, save_checkpoint


def export_groups(data: Path, path: Path, output: Path, groups: Mapping[str, Any], ema: bool = False) -> None:
    """Writes GTrans with only the layers that `encoder_groups` and `decoder_groups` need, and no optimiser state."""
    check_checkpoint_output(data, path, output)
    model, _, _ = load_for_export(data, path, ema, groups)
    require_gtrans(model, path)
    state = read_checkpoint(path)
    flags = state["cfg"]["model"]
    (flags if isinstance(flags, dict) else vars(flags)).update(groups)
    save_checkpoint(without_training_state(state, model.state_dict()), path, output)
