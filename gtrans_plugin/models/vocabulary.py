"""Ties a checkpoint to the dictionaries that it was trained with."""

import hashlib
from typing import Any

from fairseq.data import Dictionary

from ..errors import InputError
from .config import store


def bind_vocabulary(args: Any, *dictionaries: Dictionary) -> None:
    """Records the dictionaries in a new model's flags, or checks them against a checkpoint's."""
    symbols = "\n\n".join("\n".join(dictionary.symbols) for dictionary in dictionaries)
    digest = hashlib.sha256(symbols.encode()).hexdigest()
    if getattr(args, "vocabulary_digest", None) not in (None, digest):
        raise InputError(
            "the data folder's dictionaries are not the ones that this checkpoint was trained with; "
            "give the folder that it was trained on"
        )
    store(args, vocabulary_digest=digest)
