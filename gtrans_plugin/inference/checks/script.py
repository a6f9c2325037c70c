"""The source is in a script that the model can read."""

from collections.abc import Iterator

import regex

from ...text.marked import Marked
from . import SERIOUS, Fault, Languages

UNKNOWN_SHARE = 0.3  # of the letters; below it, the unknown words are taken for names
_LETTER = regex.compile(r"\p{L}")


def find_faults(source: Marked, result: Marked, languages: Languages) -> Iterator[Fault]:
    unknown = {letter for letter in set(source.prose) - languages.source.characters if letter.isalpha()}
    unknown = {letter for letter in unknown if not languages.source.can_spell(letter)}
    if unknown and sum(map(source.prose.count, unknown)) > UNKNOWN_SHARE * len(_LETTER.findall(source.prose)):
        yield Fault("the model does not know this script", 4 * SERIOUS)
