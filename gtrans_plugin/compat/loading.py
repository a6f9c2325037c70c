"""Checks on the checkpoints that fairseq's commands open, each with one clear line."""

import logging
from argparse import Namespace
from pathlib import Path
from typing import Any

from fairseq import checkpoint_utils, models
from fairseq.data import Dictionary
from fairseq.file_io import PathManager
from fairseq.tasks import TASK_REGISTRY
from fairseq.trainer import Trainer

from ..checkpoint_file import model_flags, read_checkpoint, require_finite
from ..errors import InputError
from ..models.config import store
from ..models.vocabulary import bind_vocabulary, vocabulary_digests
from .patching import around

logger = logging.getLogger(__name__)

# Under others, such as multilingual_translation, the dictionaries of one model differ with the direction.
TASKS_WITH_FIXED_DICTIONARIES = (
    *("translation", "translation_multi_simple_epoch", "language_modeling"),
    *("bart_denoising", "sentence_prediction"),
)


def check_loaded_checkpoints() -> None:
    """A cut, unsafe, too new or diverged file. `--model-overrides "{'use_ema': True}"` takes the stored EMA."""

    @around(checkpoint_utils, "load_checkpoint_to_cpu")
    def load(stock_load: Any, path: Any, arg_overrides: Any = None, *args: Any, **kwargs: Any) -> dict[str, Any]:
        if not PathManager.path_requires_pathmanager(str(path)):
            read_checkpoint(Path(path))  # for its messages; it maps the file and reads no tensor
        state = stock_load(path, arg_overrides, *args, **kwargs)
        if (arg_overrides or {}).get("use_ema"):
            if "ema" not in state["extra_state"]:
                raise InputError(f"{path} holds no EMA: only a run with --store-ema saves one")
            state["model"] = state["extra_state"]["ema"]
        require_finite(path, state["model"])
        return state

    @around(checkpoint_utils, "load_model_ensemble_and_task")
    def build(stock_build: Any, filenames: list[str], *args: Any, **kwargs: Any) -> Any:
        try:
            return stock_build(filenames, *args, **kwargs)
        except OSError as error:
            if "Model file not found" not in str(error):
                raise
            raise InputError(f"there is no checkpoint file {str(error).partition(': ')[2]}") from None
        except RuntimeError as error:
            if "loading state_dict" not in str(error):
                raise
            cause = _last_line(error)
            raise InputError(f"{', '.join(filenames)} does not fit the dictionaries or the settings: {cause}") from None


def bind_stock_models() -> None:
    """fairseq's own models decode garbage with another dictionary of the same size. Ours bind themselves."""

    @around(models, "build_model")
    def build(stock_build: Any, cfg: Any, task: Any, *args: Any, **kwargs: Any) -> Any:
        name = getattr(cfg, "_name", None) or getattr(cfg, "arch", None)
        is_ours = hasattr(models.ARCH_MODEL_REGISTRY.get(name), "config_class")
        if not is_ours and isinstance(cfg, Namespace) and (dictionaries := _dictionaries(task)):
            bind_vocabulary(cfg, *dictionaries)
        if is_ours and not isinstance(cfg, Namespace):
            store(cfg, base_layers=0)  # under hydra a missing one reads as None, which the trainer compares with 0
        return stock_build(cfg, task, *args, **kwargs)


def check_resumed_runs() -> None:
    """A missing `--restore-file` restarts and overwrites the run. Another data folder resumes without a word."""

    @around(Trainer, "load_checkpoint")
    def load(
        stock_load: Any, trainer: Trainer, filename: str, reset_optimizer: bool = False, *args: Any, **kwargs: Any
    ) -> Any:
        if PathManager.path_requires_pathmanager(filename):
            return stock_load(trainer, filename, reset_optimizer, *args, **kwargs)
        if Path(filename).is_file():
            _check_vocabulary(Path(filename), trainer.task, resuming=not reset_optimizer)
        else:
            _refuse_to_overwrite(Path(filename), trainer)
        try:
            return stock_load(trainer, filename, reset_optimizer, *args, **kwargs)
        except KeyError as error:
            # `--store-ema` from a checkpoint without one: the trainer reads weights that it has just deleted.
            if error.args != ("model",) or not trainer.cfg.ema.store_ema:
                raise
            trainer.ema.restore(trainer.get_model().state_dict(), build_fp32_params=trainer.cfg.ema.ema_fp32)
            return read_checkpoint(Path(filename))["extra_state"]
        except Exception as error:
            if str(error).startswith("Cannot load model parameters"):
                raise InputError(f"{filename} does not fit this model: {_last_line(error.__context__)}") from None
            if "--reset-optimizer" in str(error):
                raise InputError(f"{filename}: {error}") from None
            raise


def _last_line(error: BaseException | None) -> str:
    return str(error).strip().rpartition("\n")[2].strip()[:200]


def _dictionaries(task: Any) -> list[Dictionary]:
    if type(task) not in [TASK_REGISTRY[name] for name in TASKS_WITH_FIXED_DICTIONARIES]:
        return []
    both = [task.source_dictionary, task.target_dictionary]
    return both if all(type(one) is Dictionary for one in both) else []


def _check_vocabulary(path: Path, task: Any, resuming: bool) -> None:
    digest, dictionaries = model_flags(read_checkpoint(path)).get("vocabulary_digest"), _dictionaries(task)
    if digest and dictionaries and digest not in vocabulary_digests(*(one.symbols for one in dictionaries)):
        message = f"{path} was trained with other dictionaries than the data folder's"
        if resuming:
            raise InputError(f"{message}; give the folder that it was trained on, or another --save-dir")
        logger.warning(message)


def _refuse_to_overwrite(missing: Path, trainer: Trainer) -> None:
    settings = trainer.cfg.checkpoint
    last = Path(settings.save_dir, f"checkpoint_last{trainer.checkpoint_suffix}.pt")
    if missing.resolve() == last.resolve():
        return
    if not settings.no_save and any(last.parent.glob("checkpoint*.pt")):
        raise InputError(f"there is no --restore-file {missing}, and starting afresh would overwrite {last.parent}")
    logger.warning("there is no --restore-file %s, so training starts afresh", missing)
