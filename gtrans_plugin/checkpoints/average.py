"""The mean of several checkpoints' weights."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from ..errors import InputError
from ..files import staging_file
from .file import IN_FOLDER, model_flags, read_checkpoint, require_finite

PERIODIC_NAME = re.compile(r"checkpoint(\d+|_\d+_\d+|_last)\.pt")
BEST_NAME = re.compile(r"checkpoint(_best|\.best_.+)\.pt")


def last_checkpoints(folder: Path, count: int) -> list[Path]:
    """The `count` epoch or update checkpoints with the most updates, oldest first."""
    saved = list(_saved_states(folder, PERIODIC_NAME))
    return _take(saved[::-1], count, folder, "--last")[::-1]


def best_checkpoints(folder: Path, count: int) -> list[Path]:
    """The `count` checkpoints with the best validation score, by the run's own metric, best first."""
    scores = {}
    for path, state in _saved_states(folder, PERIODIC_NAME, BEST_NAME).items():
        score = state["extra_state"].get("val_loss")
        if score is not None:
            scores[path] = -score if state["cfg"]["checkpoint"]["maximize_best_checkpoint_metric"] else score
    return _take(sorted(scores, key=scores.__getitem__), count, folder, "--best")


def _saved_states(folder: Path, *names: re.Pattern[str]) -> dict[Path, dict[str, Any]]:
    """One file for each point in training, in order: fairseq saves the same weights under several names."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder of checkpoints")
    by_update: dict[int, tuple[Path, dict[str, Any]]] = {}
    for path in sorted(folder.iterdir()):
        if any(name.fullmatch(path.name) for name in names):
            state = read_checkpoint(path)
            by_update.setdefault(state["optimizer_history"][-1]["num_updates"], (path, state))
    return dict(by_update[update] for update in sorted(by_update))


def _take(paths: list[Path], count: int, folder: Path, flag: str) -> list[Path]:
    if len(paths) < count:
        raise InputError(f"{flag} {count}: {folder} has only {len(paths)} different checkpoints to choose from")
    return paths[:count]


def average_checkpoints(paths: Sequence[Path], output: Path) -> None:
    """Writes the mean weights with the last file's settings, and without the optimiser's state."""
    if output.resolve() in {path.resolve() for path in paths}:
        raise InputError(f"--output {output} is one of the checkpoints to average")
    result = read_checkpoint(paths[-1])
    sums = {name: torch.zeros_like(value, dtype=torch.float64) for name, value in result["model"].items()}
    for path in paths:
        state = read_checkpoint(path)
        if _identity(state) != _identity(result):
            raise InputError(f"{path} and {paths[-1]} are different models, or have different vocabularies")
        require_finite(path, state["model"])
        for name, value in state["model"].items():
            sums[name] += value

    for name, value in result["model"].items():
        if value.is_floating_point():
            value.copy_(sums[name] / len(paths))  # in memory only; tied weights stay tied
    for name in ("last_optimizer_state", IN_FOLDER):
        result.pop(name, None)
    for name in ("ema", "ema_fp32_params"):  # they are the last file's alone
        result.get("extra_state", {}).pop(name, None)
    with staging_file(output) as staged:
        torch.save(result, staged)


def _identity(state: dict[str, Any]) -> tuple[Any, ...]:
    return model_flags(state).get("vocabulary_digest"), {name: x.shape for name, x in state["model"].items()}
