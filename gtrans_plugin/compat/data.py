"""Data folders with odd names or missing files, and language codes with a hyphen, such as `pt-BR`."""

import copy
from pathlib import Path
from typing import Any

from fairseq import utils
from fairseq.data import data_utils
from fairseq.data.multilingual.multilingual_data_manager import MultilingualDatasetManager
from fairseq.file_io import PathManager

from ..errors import InputError
from ..store.folder import is_model_folder
from ..text.languages import split_pair
from ..text.tokenizers import dictionary_file


class MissingFileError(InputError, FileNotFoundError):
    """It is printed as one line, and still caught where fairseq's own error was."""


def keep_colons(stock: Any, paths: str, *args: Any, **kwargs: Any) -> list[str]:
    """fairseq takes each `:` for the end of a path. One that exists as it is given now stays whole."""
    parts = stock(paths, *args, **kwargs)
    return [paths] if len(parts) > 1 and not Path(parts[0]).exists() and Path(paths).exists() else parts


def name_missing_file(stock: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        return stock(*args, **kwargs)
    except FileNotFoundError as error:
        message = f"there is no {error.filename}; is this the data folder?" if error.filename else str(error)
        raise MissingFileError(message) from None


def share_dictionary(stock: Any, task_class: type, filename: str) -> Any:
    """fairseq wants a copy of a joint dictionary for each language, and a model may have two hundred languages."""
    path = Path(filename)
    language = path.stem.partition("dict.")[2]
    is_in_folder = language and is_model_folder(path.parent)
    return stock(task_class, str(dictionary_file(path.parent, language)) if is_in_folder else filename)


def complete_language_pair(stock: Any, task_class: type, cfg: Any, **kwargs: Any) -> Any:
    """Unless both languages are given, fairseq infers both, and so ignores the one that is."""
    if cfg.source_lang is None or cfg.target_lang is None:
        pair = tuple(name_missing_file(data_utils.infer_language_pair, utils.split_paths(cfg.data)[0]))
        if not all(pair):
            raise InputError(f"{cfg.data} has no prepared parallel text; is this the data folder?")
        fitting = [
            one for one in (pair, pair[::-1]) if cfg.source_lang in (None, one[0]) and cfg.target_lang in (None, one[1])
        ]
        if not fitting:
            raise InputError(f"{cfg.data} holds {' and '.join(pair)}; give both --source-lang and --target-lang")
        cfg.source_lang, cfg.target_lang = fitting[0]
    return stock(task_class, cfg, **kwargs)


class Pair(str):
    """`SOURCE-TARGET`, which splits into its two languages whatever hyphens they hold."""

    def __new__(cls, text: str, languages: tuple[str, str] | None = None) -> "Pair":
        pair = super().__new__(cls, text)
        pair.languages = languages or split_pair(text)
        return pair

    languages: tuple[str, str]

    def split(self, sep: Any = None, maxsplit: Any = -1) -> list[str]:
        return list(self.languages) if sep == "-" else super().split(sep, maxsplit)

    def __getnewargs__(self) -> tuple[Any, ...]:
        return str(self), self.languages


def infer_pair(stock: Any, path: str | Path) -> Any:
    """In `train.pt-BR-en.pt-BR.idx`, the side after the pair shows where to cut it."""
    names = [parts for name in PathManager.ls(str(path)) if len(parts := name.split(".")) == 4]
    if all(pair.count("-") < 2 for _, pair, _, _ in names) and not any(Path(path).glob("dict.*-*.txt")):
        return stock(path)
    sides = {(pair, side) for _, pair, side, _ in names}
    pairs = ((side, pair.removeprefix(f"{side}-")) for _, pair, side, _ in names if pair.startswith(f"{side}-"))
    return next(([one, other] for one, other in pairs if (f"{one}-{other}", other) in sides), (None, None))


def set_up_multilingual(stock: Any, task_class: Any, args: Any, **kwargs: Any) -> Any:
    pairs = args.lang_pairs.split(",") if isinstance(args.lang_pairs, str) else args.lang_pairs or []
    if all(pair.count("-") == 1 for pair in pairs):
        return name_missing_file(stock, task_class, args, **kwargs)
    args.langtoks = args.langtoks or {}  # the task fills it in, and it is read from here later
    own = copy.copy(args)  # a checkpoint stores `args`, and may hold only plain strings
    own.lang_pairs = [Pair(pair) for pair in pairs]
    languages, dictionaries, training = name_missing_file(
        MultilingualDatasetManager.prepare, task_class.load_dictionary, own, **kwargs
    )
    if not training:  # the task would join the two languages and cut them again
        own.lang_pairs = [Pair(f"{own.source_lang}-{own.target_lang}", (own.source_lang, own.target_lang))]
    task = task_class(own, languages, dictionaries, True)
    task.training = training
    return task
