"""What a run may start from, and train on."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from fairseq import utils
from fairseq.tasks.translation import TranslationTask
from fairseq.trainer import Trainer

from ..compat.hooks import Resume
from ..errors import InputError
from ..models.matching import Identity, as_dict, refuse_differences
from ..store.vocabulary import load_dictionary, vocabulary_digests
from .vocabulary import fixed_dictionaries

logger = logging.getLogger(__name__)


@contextmanager
def check_checkpoint(run: Resume) -> Iterator[None]:
    """fairseq loads any weights of the right shapes."""
    if run.state is not None:
        _check_identity(run, run.state)
        if run.keeps_optimizer and "last_optimizer_state" in run.state:
            _check_optimizer(run, run.state)
        if run.keeps_optimizer:
            _check_labels(run, run.state)
    yield


def _check_identity(run: Resume, state: dict[str, Any]) -> None:
    stored, own = Identity.stored(state), Identity.of(run.trainer.cfg.model, run.trainer.cfg.task)
    dictionaries = [one.symbols for one in fixed_dictionaries(run.trainer.task)]
    if stored.vocabulary and dictionaries and stored.vocabulary not in vocabulary_digests(*dictionaries):
        raise InputError(
            f"{run.path} was trained with other dictionaries than the data folder's; give the folder that it was "
            "trained on, or prepare the new text with --vocab and that folder"
        )
    stored.vocabulary = None
    if not run.keeps_optimizer:  # with one vocabulary, a model is a fair start for other languages
        if differences := stored.text_differences(own):
            logger.warning("%s and this run differ in %s", run.path, ", ".join(differences))
        stored = replace(stored, direction=None, frame={})
    refuse_differences(run.path, "this run", stored.differences(own), "it does not fit this model")


def _check_optimizer(run: Resume, state: dict[str, Any]) -> None:
    """fairseq compares the classes, which in half precision are one wrapper for all."""
    sections = ((state.get("cfg") or {}).get("optimizer"), run.trainer.cfg.optimizer)
    old, new = (as_dict(section).get("_name") for section in sections)
    if old and new and old != new:
        raise InputError(
            f"{run.path} was trained with --optimizer {old}, not {new}; add --reset-optimizer to change it"
        )


def _check_labels(run: Resume, state: dict[str, Any]) -> None:
    """A tagger's head knows its labels only by their places."""
    old, new = ((one or {}).get("labels") for one in (state.get("task_state"), run.trainer.task.state_dict()))
    if old and new and old != new:
        changed = ", ".join(sorted(set(old) ^ set(new)))
        raise InputError(f"{run.path} and the training set differ in the labels {changed}; use --finetune-from-model")


def check_shards(trainer: Trainer) -> None:
    """fairseq reads every shard with the first one's dictionaries, and opens the next only after an epoch."""
    first, *others = map(Path, utils.split_paths(str(getattr(trainer.cfg.task, "data", None))))
    for shard in others:
        for path in sorted(first.glob("dict*.txt")):
            language = path.stem.partition(".")[2] or None
            if (shard / path.name).is_file():
                is_other = load_dictionary(first, language).symbols != load_dictionary(shard, language).symbols
                advice = f"prepare each shard with --vocab {first}"
                refuse_differences(first, shard, [f"their dictionaries ({path.name})"] * is_other, advice)
        if type(trainer.task) is TranslationTask:
            source, target, split = (
                trainer.cfg.task.source_lang,
                trainer.cfg.task.target_lang,
                trainer.cfg.dataset.train_subset,
            )
            if not any(any(shard.glob(f"{split}.{pair}.*")) for pair in (f"{source}-{target}", f"{target}-{source}")):
                raise InputError(f"the shard {shard} has no {split} set of {source} to {target}")
