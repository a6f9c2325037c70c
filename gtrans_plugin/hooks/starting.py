"""What a run may start from, and train on."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from fairseq import utils
from fairseq.tasks.translation import TranslationTask
from fairseq.trainer import Trainer

from ..errors import InputError
from ..models.matching import Identity, as_dict, refuse_differences
from ..models.pruning import pruned_flags
from ..store.checkpoint import model_flags
from ..store.vocabulary import load_dictionary, vocabulary_digests
from .defaults import stored_section
from .vocabulary import fixed_dictionaries

logger = logging.getLogger(__name__)


class Start(NamedTuple):
    """A trainer that is about to load `path`, whose `state` is empty if there is no such file."""

    trainer: Trainer
    path: Path
    state: dict[str, Any]
    keeps_optimizer: bool
    keeps_schedule: bool
    keeps_meters: bool


def check_checkpoint(start: Start) -> None:
    """fairseq loads any weights of the right shapes."""
    _check_identity(start)
    if start.keeps_optimizer:
        _check_labels(start)
        if "last_optimizer_state" in start.state:
            _check_optimizer(start)


def _check_identity(start: Start) -> None:
    stored, own = Identity.stored(start.state), Identity.of(start.trainer.cfg.model, start.trainer.cfg.task)
    stored.settings = Identity.of(pruned_flags(model_flags(start.state), as_dict(start.trainer.cfg.model)), {}).settings
    dictionaries = [one.symbols for one in fixed_dictionaries(start.trainer.task)]
    if stored.vocabulary and dictionaries and stored.vocabulary not in vocabulary_digests(*dictionaries):
        raise InputError(
            f"{start.path} was trained with other dictionaries than the data folder's; give the folder that it was "
            "trained on, or prepare the new text with --vocab and that folder"
        )
    stored.vocabulary = None
    if not start.keeps_optimizer:  # with one vocabulary, a model is a fair start for other languages
        if differences := stored.text_differences(own):
            logger.info("%s and this fine-tuning differ in %s", start.path, ", ".join(differences))
        stored = replace(stored, direction=None, frame={})
    refuse_differences(start.path, "this run", stored.differences(own), "it does not fit this model")


def _check_optimizer(start: Start) -> None:
    """fairseq compares the classes, which in half precision are one wrapper for all."""
    old, new = stored_section(start.state, "optimizer").get("_name"), as_dict(start.trainer.cfg.optimizer).get("_name")
    if old and new and old != new:
        raise InputError(
            f"{start.path} was trained with --optimizer {old}, not {new}; add --reset-optimizer to change it"
        )


def _check_labels(start: Start) -> None:
    """A tagger's head knows its labels only by their places."""
    old, new = ((one or {}).get("labels") for one in (start.state.get("task_state"), start.trainer.task.state_dict()))
    if old and new and old != new:
        changed = ", ".join(sorted(set(old) ^ set(new)))
        raise InputError(f"{start.path} and the training set differ in the labels {changed}; use --finetune-from-model")


def check_shards(trainer: Trainer) -> None:
    """fairseq reads every shard with the first one's dictionaries, and opens the next only after an epoch."""
    first, *others = map(Path, utils.split_paths(str(getattr(trainer.cfg.task, "data", None))))
    for shard in others:
        for path in sorted(first.glob("dict*.txt")):
            language = path.stem.partition(".")[2] or None
            if (shard / path.name).is_file():
                own, other = (load_dictionary(folder, language).symbols for folder in (first, shard))
                differences = [f"their dictionaries ({path.name})"] if own != other else []
                refuse_differences(first, shard, differences, f"prepare each shard with --vocab {first}")
        if isinstance(trainer.task, TranslationTask):
            cfg = trainer.cfg
            source, target, split = cfg.task.source_lang, cfg.task.target_lang, cfg.dataset.train_subset
            if not any(any(shard.glob(f"{split}.{pair}.*")) for pair in (f"{source}-{target}", f"{target}-{source}")):
                raise InputError(f"the shard {shard} has no {split} set of {source} to {target}")
