"""Tells which language a text is in, through py3langid."""

from functools import cache
from typing import Any

from .languages import base_language

READ_CHARACTERS = 600  # of a text
NO_LANGUAGE = "zxx"  # the identifier's name for code and numbers
UNLIKELY, SURE = 0.02, 0.8  # probabilities of the identifier


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


def identify(text: str) -> dict[str, float]:
    """Returns the probability of each language, likeliest first."""
    return dict(_identifier().rank(text[:READ_CHARACTERS]))


@cache
def label_of(language: str) -> str | None:
    """Returns the identifier's name for a language, if it knows it."""
    names = (language.lower(), base_language(language))
    return next((label for label in _identifier().labels if label in names or base_language(label) == names[1]), None)
