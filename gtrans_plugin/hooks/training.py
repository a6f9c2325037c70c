"""What we add to a trainer as it is made, as it starts its run, before each update, and as it saves."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fairseq.file_io import PathManager
from fairseq.optim import OPTIMIZER_REGISTRY
from fairseq.tasks.translation import TranslationTask
from fairseq.trainer import Trainer
from omegaconf import OmegaConf

from ..errors import InputError
from ..loading.defaults import settings_to_record
from ..models.base import StagedModel
from ..models.matching import as_dict
from ..models.pruning import pruned_flags
from ..nn.adapters import have_same_adapters
from ..optim.adam import AdamFamily
from ..optim.timed import TimedSchedule
from ..store.checkpoint import DERIVED, model_flags, read_checkpoint
from ..tasks.augmented import AugmentedTranslationTask, as_plain_translation
from . import restarts, save_dir
from .loading import MisfitError
from .starting import Start, check_checkpoint, check_shards
from .vocabulary import bind_stock_model

logger = logging.getLogger(__name__)


def make_trainer(stock: Any, trainer: Trainer, *args: Any, **kwargs: Any) -> None:
    """Languages that the task inferred are stored, since a checkpoint would not otherwise know its direction."""
    stock(trainer, *args, **kwargs)
    if isinstance(trainer.task, TranslationTask) and OmegaConf.is_config(trainer.cfg.task):
        trainer.cfg.task.source_lang = trainer.task.cfg.source_lang
        trainer.cfg.task.target_lang = trainer.task.cfg.target_lang
    bind_stock_model(trainer.cfg.model, trainer.task)
    check_shards(trainer)


def start_run(
    stock: Any,
    trainer: Trainer,
    filename: str,
    reset_optimizer: bool = False,
    reset_lr_scheduler: bool = False,
    optimizer_overrides: Any = None,
    reset_meters: bool = False,
) -> Any:
    """Every run starts here, with or without a checkpoint. What does not fit is refused in one line."""
    arguments = (trainer, filename, reset_optimizer, reset_lr_scheduler, optimizer_overrides, reset_meters)
    if not trainer.cfg.dataset.disable_validation:
        for subset in trainer.cfg.dataset.valid_subset.split(","):
            trainer.get_valid_iterator(subset)  # a validation set that cannot be used is found before the first update
    if PathManager.path_requires_pathmanager(filename):
        return stock(*arguments)

    path = Path(filename)
    state = read_checkpoint(path) if path.is_file() else {}
    start = Start(trainer, path, state, not reset_optimizer, not reset_lr_scheduler, not reset_meters)
    save_dir.claim(start)
    if not state:
        return stock(*arguments)
    check_checkpoint(start)
    with _naming_misfits(path), _starting_missing_average(start):
        extra_state = stock(*arguments)
    if isinstance(trainer.get_model(), StagedModel):
        trainer._wrapped_model = None  # the ranks' wrapper was made before the checkpoint said which stage it is
    restarts.restore(start, extra_state)
    return extra_state


@contextmanager
def _naming_misfits(path: Path) -> Iterator[None]:
    try:
        yield
    except AssertionError as error:  # the criterion or the optimiser differs, as its message says
        raise InputError(f"{path}: {error}") from None
    except Exception as error:
        if isinstance(error.__context__, MisfitError):
            raise InputError(f"{path} does not fit this model: {error.__context__.cause}") from None
        if isinstance(error, ValueError) and "parameter group" in str(error):  # as after an older fairseq's layers
            raise InputError(f"{path}: its optimiser's state does not fit this model; add --reset-optimizer") from None
        raise


@contextmanager
def _starting_missing_average(start: Start) -> Iterator[None]:
    """After a checkpoint without a moving average, it starts at the loaded weights, which fairseq has deleted.

    So it does if the run takes layers out of the checkpoint.
    """
    trainer, settings = start.trainer, start.trainer.cfg.ema
    fits = have_same_adapters(start.state["model"], trainer.get_model().state_dict())
    stored = model_flags(start.state)
    fits = fits and pruned_flags(stored, as_dict(trainer.cfg.model)) == stored
    if not settings.store_ema or ("ema" in start.state["extra_state"] and fits):
        yield
        return
    settings.store_ema = False
    yield
    settings.store_ema = True
    logger.info("%s holds no EMA for this model, so it starts at that checkpoint's weights", start.path)
    trainer.ema.restore(trainer.get_model().state_dict(), build_fp32_params=settings.ema_fp32)


def build_optimizer(stock: Any, trainer: Trainer) -> None:
    """fairseq gives an optimiser only nameless tensors, so ours see the model first."""
    optimizer_class = OPTIMIZER_REGISTRY.get(getattr(trainer.cfg.optimizer, "_name", None), object)
    if issubclass(optimizer_class, AdamFamily):
        optimizer_class.inspect_model(trainer.get_model(), trainer.cfg)
    stock(trainer)


def update(stock: Any, trainer: Trainer, *args: Any, **kwargs: Any) -> Any:
    _begin_stage(trainer)
    tell_time(trainer)
    logs = stock(trainer, *args, **kwargs)
    if isinstance(trainer.task, AugmentedTranslationTask) and trainer.task.reverses:
        restarts.reset_patience()  # a model that stopped here would still write in both languages
    return logs


def _begin_stage(trainer: Trainer) -> None:
    """The optimiser and the ranks' wrapper list the trained weights once, so a new stage needs new ones."""
    model = trainer.get_model()
    if isinstance(model, StagedModel) and model.begin_update(trainer.get_num_updates()):
        schedule, rate = trainer.lr_scheduler.state_dict(), trainer.get_lr()
        trainer.reinitialize()
        trainer.lr_scheduler.load_state_dict(schedule)
        trainer.optimizer.set_lr(rate)


def tell_time(trainer: Trainer) -> None:
    """Gives `--lr-scheduler timed` and `--both-directions` the trainer's clock, which also ends the run.

    Ranks with different rates would drift apart, and their clocks agree only once an update has averaged them.
    """
    if isinstance(trainer.task, AugmentedTranslationTask):
        trainer.task.seconds = float(trainer.cumulative_training_time())
    agreed = trainer.data_parallel_world_size == 1 or trainer._cumulative_training_time is not None
    if agreed and isinstance(trainer.lr_scheduler, TimedSchedule):
        trainer.lr_scheduler.seconds = float(trainer.cumulative_training_time())
        trainer.lr_step_update()


def record_plain_task(stock: Any, trainer: Trainer) -> dict[str, Any]:
    """Augmentation changes nothing that a model reads or writes, so no user of the checkpoint needs to know of it."""
    state = stock(trainer)
    return as_plain_translation(state) if isinstance(trainer.task, AugmentedTranslationTask) else state


def record_defaults(stock: Any, trainer: Trainer) -> dict[str, Any]:
    """A checkpoint says what its training set shows: how long its outputs are, and whether it summarises."""
    state = stock(trainer)
    return state | {DERIVED: settings_to_record(state)}
