"""The checks of a translation against its source.

Each module here has one function, `find_faults(source, result, languages)`, which yields a `Fault` for each thing that
is wrong. A fault names its own remedies, so a new check is a new file, and nothing else changes.
"""

from collections.abc import Callable, Iterable
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import NamedTuple

from ...text.enclosures import Enclosure
from ...text.lexicon import Lexicon
from ...text.marked import Edit, Marked, Span

SERIOUS = 4  # the weight of a fault that would mislead a reader or break a program


class Languages(NamedTuple):
    source: Lexicon
    target: Lexicon


class Fault(NamedTuple):
    reason: str  # for the person who reviews the line
    weight: float = 1  # of two faulty translations, the lighter is delivered
    edits: tuple[Edit, ...] = ()  # changes to the result that mend it
    is_last_resort: bool = False  # a hypothesis that needs no such edits is better
    is_mended_later: bool = False  # by a last resort that needs the whole text
    hide: tuple[Span, ...] = ()  # spans of the source to hide from the model in the next attempt
    is_suspicion: bool = False  # it is a fault only if the model is much surer of the sentence once that is hidden
    apart: tuple[Enclosure, ...] = ()  # parts of the source that may come out right if translated by themselves
    pieces: int = 0  # the source may come out right in so many pieces


Check = Callable[[Marked, Marked, Languages], Iterable[Fault]]


@cache
def all_checks() -> list[Check]:
    return [import_module(f"{__name__}.{module.name}").find_faults for module in iter_modules(__path__)]


def quoted(text: str) -> str:
    return f"“{text if len(text) <= 40 else text[:39] + '…'}”"
