"""A trainer of only a part of a model. Its frozen weights are held once, and are saved just as they were loaded."""

import logging
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import torch
from fairseq.file_io import PathManager
from fairseq.trainer import Trainer
from torch import Tensor, nn

from ..errors import InputError
from ..models.matching import own_config
from ..models.tuning import PartialTuning, restrict_training, tables_of, tuning_settings
from ..nn.adapters import NewRows, adapters_in, have_same_adapters, merge_adapters, restart_adapters
from ..options import flag_name
from ..store.checkpoint import model_flags, read_checkpoint

logger = logging.getLogger(__name__)

_as_loaded: WeakKeyDictionary[Trainer, dict[str, Tensor]] = WeakKeyDictionary()


def _settings(model: nn.Module) -> dict[str, Any]:
    return tuning_settings(getattr(model, "config", None))


def restrict_model(stock: Any, trainer: Trainer, cfg: Any, task: Any, model: Any, *args: Any, **kwargs: Any) -> None:
    if _settings(model):
        restrict_training(model, model.config)
        trained = sum(weight.numel() for weight in model.parameters() if weight.requires_grad)
        logger.info("the flags leave %s weights to train", f"{trained:,}")
    stock(trainer, cfg, task, model, *args, **kwargs)


def load_into_adapters(stock: Any, model: nn.Module, state_dict: dict[str, Tensor], *args: Any, **kwargs: Any) -> Any:
    """A model takes a checkpoint's adapters if it has the same. Otherwise they are merged, and its own start anew."""
    if not isinstance(getattr(model, "config", None), PartialTuning):
        return stock(model, state_dict, *args, **kwargs)
    own = adapters_in(model.state_dict())
    if have_same_adapters(own, state_dict):
        result = stock(model, state_dict, *args, **kwargs)
        _store_new_rows(model)
    else:
        result = stock(model, merge_adapters(state_dict) | own, *args, **kwargs)
        restart_adapters(model)
    return result


def start_tuning(
    stock: Any, trainer: Trainer, filename: str, reset_optimizer: bool = False, *args: Any, **kwargs: Any
) -> Any:
    """Frozen weights must come from somewhere, and an optimiser's state fits only the weights that it trained."""
    model, path = trainer.get_model(), Path(filename)
    state, own = read_checkpoint(path) if path.is_file() else {}, _settings(model)
    if own and not (PathManager.isfile(filename) or model.config.pretrained_encoder):
        raise InputError(f"{flag_name(next(iter(own)))} would freeze random weights; give --finetune-from-model")
    if "last_optimizer_state" in state and not reset_optimizer:
        stored = tuning_settings(own_config(model_flags(state)))
        for name in own | stored:
            if own.get(name) != stored.get(name):
                raise InputError(f"{path} was trained with another {flag_name(name)}; add --reset-optimizer")
    extra_state = stock(trainer, filename, reset_optimizer, *args, **kwargs)
    if state and own:
        _keep_loaded_weights(trainer, state["model"])
    return extra_state


def _keep_loaded_weights(trainer: Trainer, stored: dict[str, Tensor]) -> None:
    """A save would round frozen weights that are in half precision, and copy those and a GPU's into memory.

    It takes them from the loaded file instead, which stays mapped even after another has replaced it.
    """
    model = trainer.get_model()
    named = model.named_parameters(remove_duplicate=False)
    names = [name for name, one in named if not (one.requires_grad or (one.is_cpu and one.dtype == torch.float32))]
    if names and not have_same_adapters(stored, model.state_dict()):
        stored = merge_adapters(stored)
    _as_loaded[trainer] = {name: stored[name] for name in names if name in stored}


def update_tables(stock: Any, trainer: Trainer, *args: Any, **kwargs: Any) -> Any:
    result = stock(trainer, *args, **kwargs)
    _store_new_rows(trainer.get_model())
    return result


def _store_new_rows(model: nn.Module) -> None:
    for table in tables_of(model) if "new_rows" in _settings(model) else ():
        if isinstance(table, NewRows):
            table.store_rows()


def add_frozen_weights(stock: Any, trainer: Trainer) -> dict[str, Any]:
    state = stock(trainer)
    for weights in filter(None, [state["model"], state["extra_state"].get("ema")]):
        weights.update(_as_loaded.get(trainer, {}))
    return state
