"""The kinds of model that can be loaded, and how the task of each is set up from a folder."""

import logging
from collections.abc import Mapping
from enum import Enum
from pathlib import Path
from typing import Any

from fairseq import tasks
from fairseq.data import data_utils

from ..errors import InputError
from ..models.matching import usual_task
from ..store.folder import is_model_folder, open_folder
from ..store.vocabulary import MASK, load_codec, load_dictionary
from ..text.languages import choose_languages, split_pair
from ..text.tokenizers import EARLIER_VOCABULARY, has_tokenizer

Direction = tuple[str, str]
Asked = tuple[str | None, str | None]  # the source and the target language, where a caller names them


class Kind(Enum):
    """What a model does. The value completes "the model is"."""

    TRANSLATOR = "a translation model"
    LANGUAGE_MODEL = "a language model"
    PRETRAINED = "only pretrained"
    TAGGER = "a tagger"
    CLASSIFIER = "a classifier"


class TaskSetup:
    """Sets up the task of a model with one dictionary. `settings` are the `task` section of its config."""

    def __init__(self, kind: Kind, settings: Any) -> None:
        self.kind, self.settings = kind, settings

    def directions(self) -> list[Direction]:
        """The pairs of languages that the model was trained to translate."""
        return []

    def open_direction(self) -> Asked:
        """A direction to set up for a caller that will not translate."""
        return None, None

    def language_tags(self) -> list[str]:
        """The symbols that the task appends to its dictionaries."""
        return []

    def text_folder(self, data: Path) -> Path:
        """The folder that has the vocabulary of the text."""
        return data

    def build(self, data: Path, asked: Asked, state: Mapping[str, Any]) -> tasks.FairseqTask:
        """The task for the folder `data`. `state` is what the checkpoint holds of the task."""
        load_dictionary(data, None)  # for its message; fairseq's own names no file
        return tasks.setup_task(self.settings)


class Translation(TaskSetup):
    def directions(self) -> list[Direction]:
        return [(self.settings.source_lang, self.settings.target_lang)]

    def build(self, data: Path, asked: Asked, state: Mapping[str, Any]) -> tasks.FairseqTask:
        settings = self.settings
        self._choose_direction(data, asked)
        own = (settings.source_lang, settings.target_lang)
        for flag, wanted, language in zip(("--source-lang", "--target-lang"), asked, own, strict=True):
            if language is None:
                raise InputError(
                    f"{data} has no prepared text; give the training's folder, or --source-lang and --target-lang"
                )
            if wanted not in (None, language):
                raise InputError(f"{flag} {wanted}: the model translates {own[0]} to {own[1]}")
            load_dictionary(data, language)  # for its message; fairseq's own names no file
        return tasks.setup_task(settings)

    def _choose_direction(self, data: Path, asked: Asked) -> None:
        if self.settings.source_lang is None or self.settings.target_lang is None:
            # As fairseq-train did, from the names of the binary files.
            found = data_utils.infer_language_pair(data.parent if data.name.startswith(EARLIER_VOCABULARY) else data)
            self.settings.source_lang, self.settings.target_lang = found if all(found) else asked


class ManyDirections(Translation):
    """An imported model has no direction of its own. Its folder lists the languages, and its caller picks two."""

    def __init__(self, kind: Kind, settings: Any) -> None:
        super().__init__(kind, settings)
        about = open_folder(Path(settings.data))
        self.sources, self.targets = about.source_languages, about.target_languages

    @staticmethod
    def suits(settings: Any) -> bool:
        folder = Path(getattr(settings, "data", None) or ".")
        is_open = usual_task(settings._name) == "translation" and not getattr(settings, "target_lang", None)
        return is_open and is_model_folder(folder) and not open_folder(folder).has_one_direction

    def directions(self) -> list[Direction]:
        return [(source, target) for source in self.sources for target in self.targets if source != target]

    def open_direction(self) -> Asked:
        return self.directions()[0]

    def build(self, data: Path, asked: Asked, state: Mapping[str, Any]) -> tasks.FairseqTask:
        chosen = choose_languages(self.sources, self.targets, True, *asked)
        self.settings.source_lang, self.settings.target_lang = chosen
        return super().build(data, chosen, state)


class Multilingual(Translation):
    def directions(self) -> list[Direction]:
        return language_pairs(self.settings)

    def open_direction(self) -> Asked:
        return self.directions()[0]

    def language_tags(self) -> list[str]:
        languages = self.settings.langs or sorted({language for pair in self.directions() for language in pair})
        return [f"__{language}__" for language in languages]

    def _choose_direction(self, data: Path, asked: Asked) -> None:
        self.settings.source_lang, self.settings.target_lang = choose_direction(self.settings, *asked)
        # It warns that the tags' order may differ from training's, which the vocabulary's digest checks.
        logging.getLogger("fairseq.data.multilingual.multilingual_data_manager").setLevel(logging.ERROR)


class Tagging(TaskSetup):
    """Its task's `state.labels` are the labels' names."""

    def build(self, data: Path, asked: Asked, state: Mapping[str, Any]) -> tasks.FairseqTask:
        self.settings.vocab = str(data)
        task = tasks.setup_task(self.settings)
        task.load_state_dict(dict(state))
        return task


class Classifying(TaskSetup):
    """Its data folder keeps the text and the labels in a folder each. Its task's `state.labels` are their names."""

    def text_folder(self, data: Path) -> Path:
        return data / "input0" if (data / "input0").is_dir() else data

    def build(self, data: Path, asked: Asked, state: Mapping[str, Any]) -> tasks.FairseqTask:
        if self.settings.regression_target:
            raise InputError("the model was trained with --regression-target, so it gives numbers and no labels")
        dictionary = load_dictionary(self.text_folder(data), None)
        dictionary.add_symbol(MASK)
        task = tasks.TASK_REGISTRY[self.settings._name](self.settings, dictionary, None)
        task.load_state_dict({"labels": state.get("labels") or _label_names(data / "label", self.settings.num_classes)})
        return task


SETUPS: dict[str, tuple[type[TaskSetup], Kind]] = {
    "translation": (Translation, Kind.TRANSLATOR),
    "translation_multi_simple_epoch": (Multilingual, Kind.TRANSLATOR),
    "language_modeling": (TaskSetup, Kind.LANGUAGE_MODEL),
    "bart_denoising": (TaskSetup, Kind.PRETRAINED),
    "token_classification": (Tagging, Kind.TAGGER),
    "sentence_prediction": (Classifying, Kind.CLASSIFIER),
}


def task_setup(settings: Any) -> TaskSetup:
    """The setup for the `task` section of a checkpoint's config."""
    if (name := usual_task(settings._name)) not in SETUPS:
        raise InputError(f"the checkpoint is for --task {settings._name}, which this command does not support")
    setup_class, kind = SETUPS[str(name)]
    return (ManyDirections if ManyDirections.suits(settings) else setup_class)(kind, settings)


def language_pairs(settings: Any) -> list[Direction]:
    """The `--lang-pairs` of a multilingual task."""
    pairs = settings.lang_pairs.split(",") if isinstance(settings.lang_pairs, str) else settings.lang_pairs
    return [split_pair(pair) for pair in pairs]


def reads_source_tag(settings: Any) -> bool:
    return getattr(settings, "encoder_langtok", None) == "src"


def choose_direction(settings: Any, source: str | None, target: str | None, needs_source: bool = False) -> Direction:
    """The direction in which a multilingual model translates, from the languages that a caller names."""
    sources, targets = (sorted(set(side)) for side in zip(*language_pairs(settings), strict=True))
    return choose_languages(sources, targets, needs_source or reads_source_tag(settings), source, target)


def _label_names(folder: Path, count: int) -> list[str]:
    """fairseq's classes are the first words of a dictionary, which `gtrans prepare` may have spelled its own way."""
    dictionary = load_dictionary(folder, None)
    ids = range(dictionary.nspecial, min(dictionary.nspecial + count, len(dictionary)))
    if len(ids) < count:
        raise InputError(f"{folder} has {len(ids)} labels, and the model has {count}")
    if not has_tokenizer(folder, None):
        return [dictionary[index] for index in ids]
    codec = load_codec(folder, None)
    return [codec.decode([index]) for index in ids]
