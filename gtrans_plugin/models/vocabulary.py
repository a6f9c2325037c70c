"""Reads a folder's dictionaries, and ties a checkpoint to those that it was trained with."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fairseq.data import Dictionary
from fairseq.tasks import FairseqTask
from fairseq.tasks.language_modeling import LanguageModelingTask
from fairseq.tasks.translation import TranslationTask

from ..errors import InputError
from ..store.checkpoint import FORMAT_VERSION
from ..store.folder import is_model_folder, open_folder
from ..text.codec import Codec
from ..text.tokenizers import dictionary_name, load_tokenizer
from .config import store

MASK = "<mask>"


def load_dictionary(folder: Path, language: str | None) -> Dictionary:
    name = dictionary_name(language)
    try:
        with (folder / name).open(encoding="utf-8") as lines:
            return Dictionary.load(lines)
    except (OSError, RuntimeError, ValueError):
        raise InputError(f"{folder} has no readable {name}; is it the model's data folder?") from None


def load_codec(folder: Path, language: str | None) -> Codec:
    """The vocabulary that a data folder or a model folder has for a language, or for all."""
    if is_model_folder(folder):
        open_folder(folder)
    tokenizer = load_tokenizer(folder, language)
    # With one tokeniser for all its languages, a folder's dictionaries are the same.
    for name in (language, *(path.stem.removeprefix("dict.") for path in sorted(folder.glob("dict.*.txt")))):
        if (folder / dictionary_name(name)).is_file():
            return Codec(tokenizer, load_dictionary(folder, name))
    return Codec(tokenizer, load_dictionary(folder, None))


def vocabulary_digests(*vocabularies: Sequence[str]) -> list[str]:
    """Two hashes of the symbols: without the mask that pretraining tasks append, which is stored, and with it."""
    unmasked = [symbols[:-1] if symbols[-1] == MASK else symbols for symbols in vocabularies]
    texts = ("\n\n".join(map("\n".join, form)) for form in (unmasked, vocabularies))
    return [hashlib.sha256(text.encode()).hexdigest() for text in texts]


def is_new_model(args: Any) -> bool:
    """Whether these flags are from the command line and not from a checkpoint. Ask before `bind_vocabulary`."""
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
    """The task's source and target dictionary, bound to the model."""
    if isinstance(task, LanguageModelingTask):
        raise InputError("this --arch translates, so it does not suit --task language_modeling")
    bind_vocabulary(args, task.source_dictionary, task.target_dictionary)
    return task.source_dictionary, task.target_dictionary


def language_model_vocabulary(args: Any, task: FairseqTask) -> Dictionary:
    """The task's dictionary, bound to the model."""
    if isinstance(task, TranslationTask):
        raise InputError("this --arch is a language model: give --task language_modeling")
    if task.target_dictionary is not task.source_dictionary:
        raise InputError("this --arch does not take --output-dictionary-size")
    bind_vocabulary(args, task.source_dictionary, task.target_dictionary)
    return task.target_dictionary
