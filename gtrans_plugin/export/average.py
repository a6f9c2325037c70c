"""The mean of several checkpoints' weights."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from fairseq import checkpoint_utils

from ..errors import InputError
from ..files import Claim, check_outputs, staging_file
from ..loading.borrowing import BorrowedWeights
from ..loading.models import load_model, vocabulary_folder
from ..models.config import store
from ..models.matching import Identity, refuse_differences
from ..nn.adapters import merge_adapters
from ..store.checkpoint import origin_of, read_checkpoint, require_finite, save_checkpoint_as
from .portable import portable_checkpoint
from .probe import Probe, read_checkpoint_back
from .verifying import Verifier

PERIODIC_NAME = re.compile(r"checkpoint(\d+|_\d+_\d+|_last)\.pt")
BEST_NAME = re.compile(r"checkpoint(_best|\.best_.+)\.pt")


def last_checkpoints(folder: Path, count: int) -> list[Path]:
    """The latest `count` epoch or update checkpoints, oldest first, without those that a rewound run abandoned."""
    saved = _saved_states(folder, PERIODIC_NAME)
    courses = {path: _course(state) for path, state in saved.items()}
    last = folder / "checkpoint_last.pt"
    end = _course(read_checkpoint(last)) if last.is_file() else max(courses.values(), key=_progress, default=())
    live = {course[-1]: path for path, course in courses.items() if _leads_to(course, end)}
    return _take(list(live.values())[::-1], count, folder, "--last")[::-1]


def _course(state: dict[str, Any]) -> tuple[int, ...]:
    """The updates of each checkpoint that the run was started from, and then its own."""
    return tuple(entry["num_updates"] for entry in state["optimizer_history"])


def _progress(course: tuple[int, ...]) -> tuple[int, int]:
    return len(course), course[-1]


def _leads_to(course: tuple[int, ...], end: tuple[int, ...]) -> bool:
    starts = len(course) - 1
    return starts < len(end) and course[:starts] == end[:starts] and course[-1] <= end[starts]


def best_checkpoints(folder: Path, count: int) -> list[Path]:
    """The `count` checkpoints with the best validation score, by the run's own metric, best first."""
    scores, seen = {}, set()
    for path, state in _saved_states(folder, PERIODIC_NAME, BEST_NAME).items():
        score = state["extra_state"].get("val_loss")
        if score is not None and (point := (_course(state)[-1], score)) not in seen:  # a restart may repeat a save
            seen.add(point)
            scores[path] = -score if state["cfg"]["checkpoint"]["maximize_best_checkpoint_metric"] else score
    return _take(sorted(scores, key=scores.__getitem__), count, folder, "--best")


def _saved_states(folder: Path, *names: re.Pattern[str]) -> dict[Path, dict[str, Any]]:
    """One file for each point in training, in order: fairseq saves the same weights under several names."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder of checkpoints")
    by_course: dict[tuple[int, ...], tuple[Path, dict[str, Any]]] = {}
    for path in sorted(folder.iterdir()):
        if any(name.fullmatch(path.name) for name in names):
            state = read_checkpoint(path)
            by_course.setdefault(_course(state), (path, state))
    return dict(by_course[course] for course in sorted(by_course, key=_progress))


def _take(paths: list[Path], count: int, folder: Path, flag: str) -> list[Path]:
    if len(paths) < count:
        raise InputError(f"{flag} {count}: {folder} has only {len(paths)} different checkpoints to choose from")
    return paths[:count]


def average_checkpoints(paths: Sequence[Path], output: Path, overwrite: bool = False) -> None:
    """Writes the mean weights with the last file's settings."""
    claim = Claim(origin_of(map(read_checkpoint, paths)), overwrite)
    check_outputs({"--output": output}, paths, claim)
    result = _merged(paths[-1])
    sums = {name: torch.zeros_like(value, dtype=torch.float64) for name, value in result["model"].items()}
    for path in paths:
        state = _merged(path)
        differences = Identity.stored(state).differences(Identity.stored(result)) or _other_shapes(state, result)
        refuse_differences(path, paths[-1], differences, "they are different models, and cannot be averaged")
        require_finite(path, state["model"])
        for name, value in state["model"].items():
            sums[name] += value

    for name, value in result["model"].items():
        if value.is_floating_point():
            value.copy_(sums[name] / len(paths))  # in memory only; tied weights stay tied
    config = checkpoint_utils.load_checkpoint_to_cpu(str(paths[-1]))["cfg"]
    if direction := Identity.stored(result).direction:  # an older checkpoint has it only from its data folder
        store(config.task, source_lang=direction[0], target_lang=direction[1])
    del sums, state
    with staging_file(output, _verified(claim, paths[-1], result["model"])) as staged:
        save_checkpoint_as(portable_checkpoint(result, config, result["model"], claim.origin), staged)


def _merged(path: Path) -> dict[str, Any]:
    """Reads a checkpoint without its adapters, since the product of their means is not the mean of their products."""
    state = read_checkpoint(path)
    return state | {"model": merge_adapters(state["model"])}


def _verified(claim: Claim, path: Path, weights: dict[str, Any]) -> Claim:
    """Holds the written file against `path`'s model with these weights, if all that it is built from is at hand."""
    with suppress(InputError, LookupError, OSError), BorrowedWeights():
        loaded = load_model(vocabulary_folder(path), [path], languages=None)
        loaded.model.load_state_dict(dict(weights))
        return Verifier(Probe(loaded), "an average", read_checkpoint_back).guarding(claim)
    return claim


def _other_shapes(*states: dict[str, Any]) -> list[str]:
    first, second = ({name: value.shape for name, value in state["model"].items()} for state in states)
    return [f"the weight {name}" for name in first | second if first.get(name) != second.get(name)][:1]
