"""Ties fairseq's own models to their dictionaries: with another of the same size they decode garbage.

Our models do this themselves, when they are built.
"""

from argparse import Namespace
from typing import Any

from fairseq.data import Dictionary
from fairseq.models import ARCH_MODEL_REGISTRY
from fairseq.tasks import TASK_REGISTRY, FairseqTask
from fairseq.trainer import Trainer

from ..errors import InputError
from ..models.vocabulary import bind_vocabulary

# Under others, such as multilingual_translation, the dictionaries of one model differ with the direction.
TASKS_WITH_FIXED_DICTIONARIES = (
    *("translation", "translation_multi_simple_epoch", "language_modeling"),
    *("bart_denoising", "sentence_prediction", "token_classification"),
)


def fixed_dictionaries(task: FairseqTask) -> list[Dictionary]:
    """The source's and the target's, or none if the task has no one pair of them."""
    if type(task) not in [TASK_REGISTRY[name] for name in TASKS_WITH_FIXED_DICTIONARIES]:
        return []
    both = [task.source_dictionary, task.target_dictionary]
    return both if all(type(one) is Dictionary for one in both) else []


def record_for_stock_model(trainer: Trainer) -> None:
    check_for_stock_model(trainer.cfg, trainer.task)


def check_for_stock_model(cfg: Any, task: FairseqTask) -> None:
    """Flags that have no record of the dictionaries get one."""
    flags = cfg.model
    name = getattr(flags, "_name", None) or getattr(flags, "arch", None)
    is_ours = hasattr(ARCH_MODEL_REGISTRY.get(name), "config_class")
    if not is_ours and isinstance(flags, Namespace) and (dictionaries := fixed_dictionaries(task)):
        bind_vocabulary(flags, *dictionaries)


def check_direction(cfg: Any, task: FairseqTask) -> None:
    """With one vocabulary for both languages, a model would read its target language without complaint."""
    if type(task) is TASK_REGISTRY["translation"]:
        stored = getattr(cfg, "task", None)  # a caller that brings its own task and state need not have one
        own = [getattr(stored, f"{side}_lang", None) for side in ("source", "target")]
        if own[0] != own[1] and own == [task.cfg.target_lang, task.cfg.source_lang]:
            raise InputError(f"the model translates the other way; give --source-lang {own[0]} --target-lang {own[1]}")
