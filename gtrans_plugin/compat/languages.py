"""Language codes with a hyphen, such as `pt-BR`. fairseq cuts a pair at each one."""

import copy
from pathlib import Path
from typing import Any

from fairseq.data.multilingual.multilingual_data_manager import MultilingualDatasetManager
from fairseq.file_io import PathManager

from ..text.languages import split_pair
from .folders import name_missing_file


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
