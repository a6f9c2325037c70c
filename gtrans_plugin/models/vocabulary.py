"""This file ties a checkpoint to the dictionaries that it was trained with."""

from typing import Any

from fairseq.data import Dictionary
from fairseq.tasks import FairseqTask
from fairseq.tasks.language_modeling import LanguageModelingTask
from fairseq.tasks.translation import TranslationTask

from ..errors import InputError
from ..store.checkpoint import FORMAT_VERSION
from ..store.vocabulary import vocabulary_digests
from .config import store


def is_new_model(args: Any) -> bool:
    """Tells whether the flags are from the command line and not from a checkpoint. Ask before `bind_vocabulary`."""
    return getattr(args, "vocabulary_digest", None) is None


def bind_vocabulary(args: Any, *dictionaries: Dictionary) -> None:
    """Records the dictionaries in a new model's flags, or checks them against a checkpoint's."""
    digests = vocabulary_digests(*(dictionary.symbols for dictionary in dictionaries))
    if not is_new_model(args) and args.vocabulary_digest not in digests:
        raise InputError(
            "the data folder's dictionaries are not the ones that this checkpoint was trained with; "
            "give the folder that it was trained on, or the earlier-vocabulary folder that is kept in it"
        )
    store(args, vocabulary_digest=digests[0], gtrans_format=FORMAT_VERSION)


def translation_vocabularies(args: Any, task: FairseqTask) -> tuple[Dictionary, Dictionary]:
    """Gives the task's source and target dictionary, and binds them to the model."""
    if isinstance(task, LanguageModelingTask):
        raise InputError("this --arch translates, so it does not suit --task language_modeling")
    bind_vocabulary(args, task.source_dictionary, task.target_dictionary)
    return task.source_dictionary, task.target_dictionary


def language_model_vocabulary(args: Any, task: FairseqTask) -> Dictionary:
    """Gives the task's dictionary, and binds it to the model."""
    if isinstance(task, TranslationTask):
        raise InputError("this --arch is a language model: give --task language_modeling")
    if task.target_dictionary is not task.source_dictionary:
        raise InputError("this --arch does not take --output-dictionary-size")
    bind_vocabulary(args, task.source_dictionary, task.target_dictionary)
    return task.target_dictionary
