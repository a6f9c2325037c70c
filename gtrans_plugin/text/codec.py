"""Text to a fairseq dictionary's ids, and back."""

from collections.abc import Iterable
from pathlib import Path

from fairseq.data import Dictionary

from ..errors import InputError
from .lines import tidy
from .tokenizers import Tokenizer, load_tokenizer


class Codec:
    def __init__(self, tokenizer: Tokenizer, dictionary: Dictionary) -> None:
        self.tokenizer = tokenizer
        self.dictionary = dictionary
        self._to_dictionary = [dictionary.index(symbol) for symbol in tokenizer.symbols]
        known = dictionary.indices
        self._to_tokenizer = {known[symbol]: own for own, symbol in enumerate(tokenizer.symbols) if symbol in known}

    def encode(self, lines: list[str], threads: int = 1) -> list[list[int]]:
        """The ids of tidy lines, each with the end of sentence."""
        translate, eos = self._to_dictionary.__getitem__, self.dictionary.eos()
        return [[*map(translate, ids), eos] for ids in self.tokenizer.encode(lines, threads)]

    def decode(self, ids: Iterable[int]) -> str:
        """Symbols that a task added, such as language tags, are left out."""
        return tidy(self.tokenizer.decode([self._to_tokenizer[one] for one in ids if one in self._to_tokenizer]))


def dictionary_name(language: str | None) -> str:
    return "dict.txt" if language is None else f"dict.{language}.txt"


def load_dictionary(folder: Path, language: str | None) -> Dictionary:
    name = dictionary_name(language)
    try:
        with (folder / name).open(encoding="utf-8") as lines:
            return Dictionary.load(lines)
    except (OSError, RuntimeError, ValueError):
        raise InputError(f"{folder} has no readable {name}; is it the model's data folder?") from None


def load_codec(folder: Path, language: str) -> Codec:
    """The vocabulary that a folder from `gtrans prepare` or `gtrans import` has for a language, or for all."""
    tokenizer = load_tokenizer(folder, language)
    # With one tokeniser for all its languages, a folder's dictionaries are the same.
    for name in (language, *(path.stem.removeprefix("dict.") for path in sorted(folder.glob("dict.*.txt")))):
        if (folder / dictionary_name(name)).is_file():
            return Codec(tokenizer, load_dictionary(folder, name))
    return Codec(tokenizer, load_dictionary(folder, None))
