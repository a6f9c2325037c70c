"""fairseq's trainer: making it, resuming, updating and validating."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from fairseq import utils
from fairseq.file_io import PathManager
from fairseq.tasks.translation import TranslationTask
from fairseq.trainer import Trainer
from omegaconf import OmegaConf, open_dict

from ..errors import InputError
from ..store.checkpoint import read_checkpoint
from . import hooks
from .loading import MisfitError
from .patching import wrap


def make(stock: Any, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
    """Under hydra a model's missing `base_layers` reads as None, which the trainer compares with 0.

    Languages that the task inferred are stored, since a checkpoint would not otherwise know its direction.
    """
    stock(trainer, *args, **kwargs)
    if isinstance(trainer.task, TranslationTask) and OmegaConf.is_config(trainer.cfg.task):
        trainer.cfg.task.source_lang = trainer.task.cfg.source_lang
        trainer.cfg.task.target_lang = trainer.task.cfg.target_lang
    flags = trainer.cfg.model
    if OmegaConf.is_config(flags) and flags.get("base_layers") is None:
        with open_dict(flags):
            flags.base_layers = 0
    for hook in hooks.trainer_made:
        hook(trainer)


def resume(
    stock: Any, trainer: Trainer, filename: str, reset_optimizer: bool = False, *args: Any, **kwargs: Any
) -> Any:
    """A checkpoint of another model or optimiser gets one line. Every run starts here, with or without one."""
    if not trainer.cfg.dataset.disable_validation:
        for subset in trainer.cfg.dataset.valid_subset.split(","):
            trainer.get_valid_iterator(subset)  # a validation set that cannot be used is found before the first update
    with ExitStack() as stack:
        run = None
        if not PathManager.path_requires_pathmanager(filename):
            path = Path(filename)
            run = hooks.Resume(trainer, path, read_checkpoint(path) if path.is_file() else None, not reset_optimizer)
            for hook in hooks.around_resuming:
                stack.enter_context(hook(run))
        try:
            extra_state = stock(trainer, filename, reset_optimizer, *args, **kwargs)
        except AssertionError as error:  # the criterion or the optimiser differs, as its message says
            raise InputError(f"{filename}: {error}") from None
        except Exception as error:
            if isinstance(error.__context__, MisfitError):
                raise InputError(f"{filename} does not fit this model: {error.__context__.cause}") from None
            raise
    if run and extra_state is not None:
        for after in hooks.resumed:
            after(run, extra_state)
    return extra_state


def update(stock: Any, trainer: Trainer, *args: Any, **kwargs: Any) -> Any:
    """After an overflow under `--fp16` the batch is skipped, on a CPU too: there fairseq calls `.cuda()` first."""
    for hook in hooks.before_update:
        hook(trainer)
    try:
        return stock(trainer, *args, **kwargs)
    except (AssertionError, RuntimeError) as error:
        if trainer.cuda or not isinstance(error.__context__, OverflowError):
            raise
        trainer.zero_grad()
        return None
    finally:
        trainer._amp_retries = 0  # `--amp-batch-retries` is for each batch, but fairseq counts on across them


def skip_long_validation_sentences(stock: Any, trainer: Trainer, subset: str, **options: Any) -> Any:
    """One over the model's limit or `--max-tokens` ends the run after its first epoch, with no checkpoint.

    It is now skipped and counted, like one in the training set.
    """

    def skipping(get_batches: Any, **settings: Any) -> Any:
        limits = utils.resolve_max_positions(settings["max_positions"], settings["max_tokens"])
        batches = get_batches(**settings | {"max_positions": limits, "ignore_invalid_inputs": True})
        if len(batches) == 0:
            raise InputError(f"no sentence of the {subset} set fits the model and --max-tokens-valid")
        return batches

    wrap(trainer.task, "get_batch_iterator", skipping)
    try:
        return stock(trainer, subset, **options)
    finally:
        del trainer.task.get_batch_iterator
