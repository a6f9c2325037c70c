"""Checkpoints as models, with the task for a data folder."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fairseq import checkpoint_utils, tasks
from fairseq.data.data_utils import infer_language_pair
from fairseq.models import BaseFairseqModel

from ..checkpoint_file import read_checkpoint, require_finite
from ..errors import InputError
from ..text.codec import Codec, load_dictionary
from ..text.tokenizers import load_tokenizer

__all__ = ["load_codecs", "load_models", "read_checkpoint", "require_finite"]

MULTILINGUAL = "translation_multi_simple_epoch"


def load_models(
    data: Path,
    paths: Sequence[Path],
    overrides: Mapping[str, Any] | None = None,
    languages: tuple[str | None, str | None] = (None, None),
    any_direction: bool = False,
) -> tuple[list[BaseFairseqModel], Any, tasks.FairseqTask]:
    """The checkpoints' models on the CPU, with the last one's config and the task for the folder `data`.

    `languages` are the source and the target, which only a multilingual model leaves open. A caller that
    will not translate takes `any_direction`.
    """
    models, config, task = [], None, None
    for path in paths:
        state = checkpoint_utils.load_checkpoint_to_cpu(
            str(path), {**(overrides or {}), "data": str(data), "eval_bleu": False}
        )
        config = state["cfg"]
        if any_direction and config.task._name == MULTILINGUAL:
            languages = _pairs(config.task)[0]
        task = task or _setup_task(data, config.task, *languages)
        try:
            models += checkpoint_utils.load_model_ensemble([str(path)], task=task, state=state)[0]
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
    return models, config, task


def load_codecs(data: Path, config: Any, task: tasks.FairseqTask) -> tuple[Codec, Codec]:
    """The source's and the target's, for what `load_models` gave."""
    source, target = (getattr(config.task, f"{side}_lang", None) for side in ("source", "target"))
    return (
        Codec(load_tokenizer(data, source), task.source_dictionary),
        Codec(load_tokenizer(data, target), task.target_dictionary),
    )


def _setup_task(data: Path, config: Any, source: str | None, target: str | None) -> tasks.FairseqTask:
    if not data.is_dir():
        raise InputError(f"there is no data folder {data}")
    if config._name == "language_modeling":
        load_dictionary(data, None)
        return tasks.setup_task(config)

    if config._name == MULTILINGUAL:
        config.source_lang, config.target_lang = _direction(config, source, target)
        # It warns that the tags' order may differ from training's, which the vocabulary's digest checks.
        logging.getLogger("fairseq.data.multilingual.multilingual_data_manager").setLevel(logging.ERROR)
    elif config._name != "translation":
        raise InputError(f"the checkpoint is for --task {config._name}, which this command does not support")
    elif config.source_lang is None or config.target_lang is None:
        found = infer_language_pair(data)  # as fairseq-train did, from the names of the binary files
        config.source_lang, config.target_lang = found if all(found) else (source, target)
    for flag, wanted, language in (
        ("--source-lang", source, config.source_lang),
        ("--target-lang", target, config.target_lang),
    ):
        if language is None:
            raise InputError(
                f"{data} has no prepared text; give the training's folder, or --source-lang and --target-lang"
            )
        if wanted not in (None, language):
            raise InputError(f"{flag} {wanted}: the model translates {config.source_lang} to {config.target_lang}")
        load_dictionary(data, language)  # for its message; fairseq's own names no file
    return tasks.setup_task(config)


def _pairs(config: Any) -> list[tuple[str, str]]:
    pairs = config.lang_pairs.split(",") if isinstance(config.lang_pairs, str) else config.lang_pairs
    return [pair.partition("-")[::2] for pair in pairs]


def _direction(config: Any, source: str | None, target: str | None) -> tuple[str, str]:
    """The languages to give the multilingual task. Unless the model reads a tag for the source, any will do."""
    sources, targets = (sorted(set(side)) for side in zip(*_pairs(config), strict=True))
    if target is None and len(targets) == 1:
        target = targets[0]
    if source is None and (config.encoder_langtok != "src" or len(sources) == 1):
        source = next((language for language in sources if language != target), sources[0])
    if target is None or target not in targets:
        raise InputError(f"the model is multilingual: give --target-lang, one of {', '.join(targets)}")
    if source is None or source not in sources:
        raise InputError(f"the model is multilingual: give --source-lang, one of {', '.join(sources)}")
    return source, target
