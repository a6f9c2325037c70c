"""Data folders with odd names, or without the files that a task needs."""

from pathlib import Path
from typing import Any

from fairseq import utils
from fairseq.data import data_utils

from ..errors import InputError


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


def require_language_pair(stock: Any, task_class: type, cfg: Any, **kwargs: Any) -> Any:
    if cfg.source_lang is None or cfg.target_lang is None:
        pair = name_missing_file(data_utils.infer_language_pair, utils.split_paths(cfg.data)[0])
        if not all(pair):
            raise InputError(f"{cfg.data} has no prepared parallel text; is this the data folder?")
    return stock(task_class, cfg, **kwargs)
