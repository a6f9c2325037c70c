"""Checkpoints as dictionaries and as models, with a plain message for each way in which that fails."""

import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from fairseq import checkpoint_utils, tasks
from fairseq.data import Dictionary
from fairseq.data.data_utils import infer_language_pair
from fairseq.models import BaseFairseqModel

from ..errors import InputError


def read_checkpoint(path: Path) -> dict[str, Any]:
    """The file's contents, loaded safely. Tensors are read from the disk only when they are used."""
    if not path.is_file():
        raise InputError(f"there is no checkpoint file {path}")
    try:
        state = torch.load(path, map_location="cpu", weights_only=True, mmap=True)
    except pickle.UnpicklingError:
        raise InputError(f"{path} holds objects that could run code when loaded, so it is refused") from None
    except (OSError, RuntimeError, ValueError):
        raise InputError(f"{path} is not a checkpoint, or it is cut short") from None
    if not isinstance(state, dict) or not {"model", "optimizer_history"} <= state.keys():
        raise InputError(f"{path} is not a fairseq checkpoint")
    return state


def require_finite(path: Path, weights: Mapping[str, torch.Tensor]) -> None:
    for name, value in weights.items():
        if not name.endswith("._float_tensor") and not value.isfinite().all():  # that one is never initialised
            raise InputError(f"{path}: the weights are not finite ({name}); the training diverged")


def load_models(
    data: Path, paths: Sequence[Path], overrides: Mapping[str, Any] | None = None
) -> tuple[list[BaseFairseqModel], Any, tasks.FairseqTask]:
    """The checkpoints' models on the CPU, with the last one's config and the task for the folder `data`."""
    models, config, task = [], None, None
    for path in paths:
        require_finite(path, read_checkpoint(path)["model"])
        state = checkpoint_utils.load_checkpoint_to_cpu(
            str(path), {**(overrides or {}), "data": str(data), "eval_bleu": False}
        )
        config = state["cfg"]
        task = task or _translation_task(data, config.task)
        try:
            models += checkpoint_utils.load_model_ensemble([str(path)], task=task, state=state)[0]
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except RuntimeError as error:
            cause = str(error).splitlines()[-1].strip()[:200]
            raise InputError(f"{path} does not fit the dictionaries in {data} or the settings: {cause}") from None
    return models, config, task


def _translation_task(data: Path, config: Any) -> tasks.FairseqTask:
    if config._name != "translation":
        raise InputError(f"the checkpoint is for --task {config._name}, and only translation is supported")
    if not data.is_dir():
        raise InputError(f"there is no data folder {data}")
    if config.source_lang is None or config.target_lang is None:
        config.source_lang, config.target_lang = infer_language_pair(data)
    for language in (config.source_lang, config.target_lang):
        if language is None:
            raise InputError(f"{data} has no prepared text; give the folder that the model was trained on")
        try:
            with (data / f"dict.{language}.txt").open(encoding="utf-8") as lines:
                Dictionary.load(lines)
        except (OSError, RuntimeError, ValueError):
            raise InputError(f"{data} has no readable dict.{language}.txt; is it the model's data folder?") from None
    return tasks.setup_task(config)
