"""`--format folder`: any model with all that it needs to run, and nothing that only training needs."""

import shutil
from argparse import Namespace
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from ..loading.kinds import language_pairs, task_setup
from ..loading.labelling import LABELLING_TASKS
from ..store.checkpoint import IN_FOLDER, read_checkpoint, save_checkpoint_as, without_training_state
from ..store.folder import MODEL_NAME, Description, check_destination, companion_files, writing_folder
from ..store.settings import Decoding, TextRules
from ..store.vocabulary import load_dictionary
from ..tasks.frame import MULTILINGUAL
from ..tasks.raw_text import raw_text_settings
from ..text.subwords import MODEL_FILE
from ..text.tokenizers import dictionary_name, load_tokenizer, save_tokenizers
from .source import load_for_export


def export_folder(
    data: Path,
    path: Path,
    output: Path,
    *,
    ema: bool = False,
    groups: Mapping[str, Any] | None = None,
    decoding: Decoding | None = None,
    text: TextRules | None = None,
    bpe_codes: Path | None = None,
    overwrite: bool = True,
) -> None:
    """Writes a model folder, which `Translator(output)` opens. `decoding` and `text` become its defaults."""
    check_destination(output, data, path, overwrite)
    model, config, task = load_for_export(data, path, ema, groups)
    with described_folder(
        task_setup(config.task).text_folder(data), output, config, decoding, text, bpe_codes
    ) as staging:
        settings = _portable_config(config, task)
        if not hasattr(model, "config_class") and (staging / MODEL_FILE).is_file():  # it then opens without us too
            settings["bpe"] = {"_name": "sentencepiece", "sentencepiece_model": MODEL_FILE}
        state = without_training_state(read_checkpoint(path), model.state_dict())
        if config.task._name in LABELLING_TASKS:
            state["task_state"] = task.state_dict()
        save_checkpoint_as(state | {"args": None, "cfg": settings, IN_FOLDER: True}, staging / MODEL_NAME)


@contextmanager
def described_folder(
    data: Path, output: Path, config: Any, decoding: Decoding | None, text: TextRules | None, bpe_codes: Path | None
) -> Iterator[Path]:
    """A model folder that has its vocabulary, for the block to put the weights in."""
    sources, targets = task_languages(config.task)
    languages: list[str | None] = [*sources, *targets] or [None]
    tokenizers = {language: load_tokenizer(data, language, bpe_codes) for language in languages}

    architecture = getattr(config.model, "arch", None) or config.model._name
    description = Description(architecture, config.task._name, sources, targets, text or TextRules())
    description.decoding = decoding or Decoding()
    description.text.normalization = tokenizers[languages[-1]].normalization
    with writing_folder(output, description) as staging:
        save_tokenizers(tokenizers, staging)
        for language in tokenizers:
            load_dictionary(data, language).save(str(staging / dictionary_name(language)))
        for companion in companion_files(data):
            shutil.copyfile(companion, staging / companion.name)
        yield staging


def task_languages(task: Any) -> tuple[list[str], list[str]]:
    if task._name == MULTILINGUAL:
        sources, targets = zip(*language_pairs(task), strict=True)
        return sorted(set(sources)), sorted(set(targets))
    return ([task.source_lang], [task.target_lang]) if task._name == "translation" else ([], [])


def _portable_config(config: Any, task: Any) -> dict[str, Any]:
    """The config without the paths that loading would follow."""
    settings: Any = OmegaConf.to_container(config, resolve=True, enum_to_str=True)
    changes: dict[str, Any] = {"data": ".", "vocab": "", "user_dir": None, "use_ema": False}
    if config.task._name == MULTILINGUAL:
        changes |= {"langs": list(task.langs), "lang_dict": None, "source_lang": None, "target_lang": None}
        changes |= dict.fromkeys(["fixed_dictionary", "source_dict", "target_dict"])
    for section in settings.values():
        values = vars(section) if isinstance(section, Namespace) else section
        if isinstance(values, dict):
            values |= {name: value for name, value in changes.items() if name in values}
    return settings | {"bpe": raw_text_settings(".", config.task)}
