"""The prompt or the language tags that an imported model reads before the text."""

from collections.abc import Mapping
from dataclasses import dataclass

from ..errors import InputError
from .languages import closest_language

PLACES = ("{source}", "{target}")


@dataclass
class Prefixes:
    """Each prefix is symbols of the dictionary with spaces between, in which `{source}` and `{target}` may stand.

    `languages` has the symbols that take their place, for each language.
    """

    source: str
    target: str
    languages: dict[str, str]

    def symbols(self, direction: tuple[str | None, str | None]) -> list[list[str]]:
        """Gives the encoder's prefix and the decoder's."""
        language_at = dict(zip(PLACES, direction, strict=True))
        return [
            " ".join(self.of(language_at[one]) if one in PLACES else one for one in prefix.split()).split()
            for prefix in (self.source, self.target)
        ]

    def ids(self, direction: tuple[str | None, str | None], indices: Mapping[str, int]) -> list[list[int]]:
        """Gives the two prefixes under a dictionary's `indices`."""
        try:
            return [[indices[symbol] for symbol in prefix] for prefix in self.symbols(direction)]
        except KeyError as error:
            raise InputError(f"the dictionary lacks {error}, which the model reads before the text") from None

    def of(self, language: str | None) -> str:
        """Gives the symbols that name a language to the model."""
        if language is None:
            raise InputError("an imported model is trained in one direction at a time; give --task translation")
        if (known := closest_language(language, self.languages)) is None:
            raise InputError(
                f"the model has no tag or name for {language}, only for {', '.join(self.languages)}; "
                "`gtrans train --from` adds one"
            )
        return self.languages[known]
