"""Checkpoints as models, with the task for a data folder."""

import logging
from argparse import Namespace
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any

from fairseq import checkpoint_utils, tasks, utils
from fairseq.data import data_utils
from fairseq.models import BaseFairseqModel

from ..compat.mistakes import refuse_interpolation
from ..errors import InputError
from ..models.matching import as_dict, check_ensemble
from ..store.checkpoint import IN_FOLDER, model_flags, read_checkpoint, require_finite
from ..store.folder import (
    DESCRIPTION_NAME,
    Description,
    PathLike,
    as_path,
    checkpoint_paths,
    is_model_folder,
    open_folder,
)
from ..store.vocabulary import load_dictionary, vocabulary_digests
from ..tasks.frame import MULTILINGUAL
from ..text.codec import Codec
from ..text.languages import choose_languages, split_pair
from ..text.tokenizers import EARLIER_VOCABULARY, load_tokenizer
from .labelling import LABELLING_TASKS, setup_labelling

__all__ = ["load_codecs", "load_models", "read_checkpoint", "require_finite"]


def locate(data: PathLike, path: PathLike | Sequence[PathLike] | None) -> tuple[Path, list[Path], Description | None]:
    """The folder with the vocabulary, and the checkpoints. A model folder, given alone, has a description too."""
    folder = as_path(data)
    paths = checkpoint_paths(folder, path)
    description = open_folder(folder) if is_model_folder(folder) else None
    if path is None and description is None and read_checkpoint(paths[0]).get(IN_FOLDER):
        raise InputError(f"the model folder {folder} has lost its {DESCRIPTION_NAME}")
    return _vocabulary_for(paths[0], folder), paths, description if path is None else None


def vocabulary_folder(checkpoint: Path) -> Path:
    """Where a checkpoint's vocabulary is: beside it, in the folder that it was trained on, or in its run's `data`."""
    state = read_checkpoint(checkpoint)
    trained_on = Path(utils.split_paths(as_dict(state["cfg"]["task"])["data"])[0])
    for folder in (checkpoint.parent, trained_on, checkpoint.absolute().parents[1] / "data"):
        if _has_vocabulary(found := _vocabulary_for(checkpoint, folder), state):
            return found
    raise InputError(f"the vocabulary of {checkpoint} is not in {trained_on}; export the model as a folder first")


def _vocabulary_for(checkpoint: Path, data: Path) -> Path:
    """`data`, or the folder in which `prepare` has kept the checkpoint's vocabulary since."""
    if not (earlier := sorted(data.glob(f"{EARLIER_VOCABULARY}*"))):
        return data
    state = read_checkpoint(checkpoint)
    return next((folder for folder in (data, *earlier) if _has_vocabulary(folder, state)), data)


def _has_vocabulary(folder: Path, state: Mapping[str, Any]) -> bool:
    names = [path.stem.partition(".")[2] or None for path in folder.glob("dict*.txt")]
    symbols = {tuple(load_dictionary(folder, name).symbols) for name in names}
    task = as_dict(state["cfg"]["task"])
    if task.get("_name") == MULTILINGUAL:
        languages = task.get("langs") or sorted({one for pair in language_pairs(Namespace(**task)) for one in pair})
        symbols = {(*one, *(f"__{language}__" for language in languages)) for one in symbols}
    digests = {digest for pair in product(symbols, repeat=2) for digest in vocabulary_digests(*pair)}
    return bool(digests) and model_flags(state).get("vocabulary_digest") in {None, *digests}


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
    refuse_interpolation(str(data))
    check_ensemble(paths)
    for path in paths:
        state = checkpoint_utils.load_checkpoint_to_cpu(
            str(path), {**(overrides or {}), "data": str(data), "eval_bleu": False}
        )
        config = state["cfg"]
        if any_direction and config.task._name == MULTILINGUAL:
            languages = language_pairs(config.task)[0]
        if config.task._name in LABELLING_TASKS:
            task = task or setup_labelling(data, config.task, state.get("task_state") or {})
        task = task or setup_task(data, config.task, *languages)
        try:
            models += checkpoint_utils.load_model_ensemble([str(path)], task=task, state=state)[0]
        except InputError as error:
            raise InputError(str(error) if str(path) in str(error) else f"{path}: {error}") from None
    return models, config, task


def load_codecs(
    data: Path, config: Any, task: tasks.FairseqTask, bpe_codes: PathLike | None = None
) -> tuple[Codec, Codec]:
    """The source's and the target's, for what `load_models` gave."""
    codes = Path(bpe_codes) if bpe_codes else None
    source, target = (getattr(config.task, f"{side}_lang", None) for side in ("source", "target"))
    return (
        Codec(load_tokenizer(data, source, codes), task.source_dictionary),
        Codec(load_tokenizer(data, target, codes), task.target_dictionary),
    )


def setup_task(data: Path, config: Any, source: str | None, target: str | None) -> tasks.FairseqTask:
    """The task of a checkpoint's `config`, whose languages it fills in."""
    if not data.is_dir():
        raise InputError(f"there is no data folder {data}")
    if config._name in ("language_modeling", "bart_denoising"):
        load_dictionary(data, None)
        return tasks.setup_task(config)

    if config._name == MULTILINGUAL:
        config.source_lang, config.target_lang = choose_direction(config, source, target)
        # It warns that the tags' order may differ from training's, which the vocabulary's digest checks.
        logging.getLogger("fairseq.data.multilingual.multilingual_data_manager").setLevel(logging.ERROR)
    elif config._name != "translation":
        raise InputError(f"the checkpoint is for --task {config._name}, which this command does not support")
    elif config.source_lang is None or config.target_lang is None:
        # As fairseq-train did, from the names of the binary files.
        found = data_utils.infer_language_pair(data.parent if data.name.startswith(EARLIER_VOCABULARY) else data)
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


def language_pairs(config: Any) -> list[tuple[str, str]]:
    pairs = config.lang_pairs.split(",") if isinstance(config.lang_pairs, str) else config.lang_pairs
    return [split_pair(pair) for pair in pairs]


def choose_direction(config: Any, source: str | None, target: str | None) -> tuple[str, str]:
    sources, targets = (sorted(set(side)) for side in zip(*language_pairs(config), strict=True))
    return choose_languages(sources, targets, config.encoder_langtok == "src", source, target)
