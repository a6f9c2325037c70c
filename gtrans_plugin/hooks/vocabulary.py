"""Ties fairseq's own models to their dictionaries: with another of the same size they decode garbage.

Our models do this themselves, when they are built.
"""

from argparse import Namespace
from typing import Any

from fairseq.data import Dictionary
from fairseq.tasks import FairseqTask
from fairseq.tasks.language_modeling import LanguageModelingTask
from fairseq.tasks.sentence_prediction import SentencePredictionTask
from fairseq.tasks.translation import TranslationTask
from fairseq.tasks.translation_multi_simple_epoch import TranslationMultiSimpleEpochTask

from ..errors import InputError
from ..models.base import config_class_of
from ..models.vocabulary import bind_vocabulary
from ..tasks import BartDenoisingTask, TokenClassificationTask

TRANSLATION_TASKS = (TranslationTask, TranslationMultiSimpleEpochTask)
# Under others, such as multilingual_translation, the dictionaries of one model differ with the direction.
TASKS_WITH_FIXED_DICTIONARIES = (
    *TRANSLATION_TASKS,
    *(LanguageModelingTask, BartDenoisingTask, SentencePredictionTask, TokenClassificationTask),
)


def fixed_dictionaries(task: FairseqTask) -> list[Dictionary]:
    """The source's and the target's, or none if the task has no one pair of them."""
    both = [task.source_dictionary, task.target_dictionary] if isinstance(task, TASKS_WITH_FIXED_DICTIONARIES) else []
    return both if all(type(one) is Dictionary for one in both) else []


def bind_stock_model(flags: Any, task: FairseqTask) -> None:
    """Checks the dictionaries against the model's flags. Flags that have no record of them get one."""
    is_ours = config_class_of(getattr(flags, "_name", None) or getattr(flags, "arch", ""))
    if not is_ours and isinstance(flags, Namespace) and (dictionaries := fixed_dictionaries(task)):
        bind_vocabulary(flags, *dictionaries)


def check_direction(cfg: Any, task: FairseqTask) -> None:
    """With one vocabulary for both languages, a model would read its target language without complaint."""
    if isinstance(task, TranslationTask):
        stored = getattr(cfg, "task", None)  # a caller that brings its own task and state need not have one
        own = [getattr(stored, f"{side}_lang", None) for side in ("source", "target")]
        if own[0] != own[1] and own == [task.cfg.target_lang, task.cfg.source_lang]:
            raise InputError(f"the model translates the other way; give --source-lang {own[0]} --target-lang {own[1]}")
