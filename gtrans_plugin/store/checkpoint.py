"""A checkpoint as a dictionary, with a plain message for each way in which reading it fails."""

import hashlib
import pickle
import re
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any

import torch

from gtrans_startup.safe_loading import allow_checkpoint_contents

from ..errors import InputError
from .folder import is_in_model_folder, open_folder
from .old_checkpoints import add_config

# Stored among the model's flags. A checkpoint without it has the same layout as version 1.
FORMAT_VERSION = 1
IN_FOLDER = "in_model_folder"  # a key of the checkpoints that were written with a description beside them
DERIVED = "derived_settings"  # a key for the defaults that follow from the training set, which may be gone later
TRAINING_TASK = "training_task"  # a key for the flags of a task that only the run itself has a use for
# Each stock encoder layer holds these copies of its weights for a fast path, and never trains them.
UNUSED_COPY = re.compile(r"layers\.\d+\.(in_proj|out_proj|fc1|fc2)_(weight|bias)$")


def read_checkpoint(path: Path) -> dict[str, Any]:
    """The file's contents, loaded safely. Tensors are read from the disk only when they are used."""
    if is_in_model_folder(path):
        open_folder(path.parent)
    if not path.is_file():
        raise InputError(f"there is no checkpoint file {path}")
    allow_checkpoint_contents()  # fairseq may not be imported
    try:
        # fairseq's published models are from before torch saved zip files, which alone can be mapped.
        state = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except PermissionError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (pickle.UnpicklingError, OSError, EOFError, RuntimeError, ValueError, LookupError) as error:
        if "GLOBAL" in str(error):
            raise InputError(f"{path} holds objects that could run code when loaded, so it is refused") from None
        raise InputError(f"{path} is not a checkpoint, or it is cut short") from None
    if not isinstance(state, dict) or not {"model", "optimizer_history"} <= state.keys():
        raise InputError(f"{path} is not a fairseq checkpoint")
    if (version := model_flags(state).get("gtrans_format") or 1) > FORMAT_VERSION:
        raise InputError(f"{path} has format {version}, and this release reads up to {FORMAT_VERSION}: upgrade it")
    add_config(state)
    return state


def updates_of(path: Path) -> int:
    """Counts the updates that a checkpoint has had."""
    return read_checkpoint(path)["optimizer_history"][-1]["num_updates"]


def write_checkpoint(state: Mapping[str, Any], file: IO[bytes]) -> None:
    """A full disk raises its own `OSError`, which torch's writer would bury under a `RuntimeError`."""
    try:
        torch.save(state, file)
    except RuntimeError as error:
        raise error.__context__ if isinstance(error.__context__, OSError) else error from None


def save_checkpoint_as(state: Mapping[str, Any], path: Path) -> None:
    with path.open("wb") as file:
        write_checkpoint(state, file)


def model_flags(state: Mapping[str, Any]) -> Mapping[str, Any]:
    """fairseq-train stores them as a namespace, hydra as a dictionary, and older versions apart from `cfg`."""
    flags = state.get("args") or (state.get("cfg") or {}).get("model") or {}
    return flags if isinstance(flags, Mapping) else vars(flags)


def require_finite(path: Path, weights: Mapping[str, torch.Tensor]) -> None:
    for name, value in weights.items():
        # The sum needs no memory, but finite weights may make it overflow.
        if _is_initialised(name) and not (value.sum().isfinite() or value.isfinite().all()):
            raise InputError(f"{path}: the weights are not finite ({name}); the training diverged")


def origin_of(states: Iterable[Mapping[str, Any]]) -> str:
    """A digest of these checkpoints' weights, by which an export knows its own earlier output without naming a path."""
    digests = []
    for state in states:
        digest = hashlib.sha256()
        for weights in (state["model"], (state.get("extra_state") or {}).get("ema") or {}):
            for name in sorted(filter(_is_initialised, weights)):
                digest.update(name.encode())
                digest.update(weights[name].detach().contiguous().view(-1).view(torch.uint8).numpy().data)
        digests.append(digest.digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


def _is_initialised(name: str) -> bool:
    return not name.endswith("._float_tensor")  # fairseq keeps that one only for its device and type
