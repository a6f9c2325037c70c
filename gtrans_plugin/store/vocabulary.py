"""The dictionaries and tokenisers of a data folder or a model folder."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError
from ..text.codec import Codec
from ..text.tokenizers import dictionary_file, dictionary_name, load_tokenizer
from .folder import is_model_folder, open_folder

if TYPE_CHECKING:
    from fairseq.data import Dictionary

MASK = "<mask>"


def load_dictionary(folder: Path, language: str | None) -> "Dictionary":
    from fairseq.data import Dictionary  # importing fairseq registers the models, which import this file

    path = dictionary_file(folder, language)
    try:
        with path.open(encoding="utf-8") as lines:
            return Dictionary.load(lines)
    except (OSError, RuntimeError, ValueError):
        raise InputError(f"{folder} has no readable {path.name}; is it the model's data folder?") from None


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
