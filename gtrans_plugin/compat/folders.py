"""Data folders with odd names, or without the files that a task needs."""

from pathlib import Path
from typing import Any

from fairseq import tasks, utils
from fairseq.tasks.language_modeling import LanguageModelingTask
from fairseq.tasks.translation import TranslationTask

from ..errors import InputError
from .patching import around


def accept_colons() -> None:
    """fairseq takes each `:` for the end of a path. One that exists as it is given now stays whole."""

    @around(utils, "split_paths")
    def split(stock_split: Any, paths: str, *args: Any, **kwargs: Any) -> list[str]:
        parts = stock_split(paths, *args, **kwargs)
        return [paths] if len(parts) > 1 and not Path(parts[0]).exists() and Path(paths).exists() else parts


def name_missing_data() -> None:
    @around(tasks, "setup_task")
    def setup(stock_setup: Any, cfg: Any, **kwargs: Any) -> Any:
        try:
            return stock_setup(cfg, **kwargs)
        except FileNotFoundError as error:
            raise InputError(f"there is no {error.filename or error}; is this the data folder?") from None
        except Exception as error:
            if "Could not infer language pair" not in str(error):
                raise
            raise InputError(f"{cfg.data} has no prepared parallel text; is this the data folder?") from None

    for task_class in (TranslationTask, LanguageModelingTask):

        @around(task_class, "load_dataset")
        def load(stock_load: Any, *args: Any, **kwargs: Any) -> Any:
            try:
                return stock_load(*args, **kwargs)
            except FileNotFoundError as error:
                raise InputError(str(error)) from None
