"""Which columns of a table, or keys of a record, hold the source and the target."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from ..errors import InputError
from ..text.lines import tidy
from .labels import Label, best_places, read_label
from .languages import Fit, by_name

SHOWN_NAMES = 12
SHOWN_LENGTH = 40

Numbered = tuple[int, str, str]  # a line's number, a source and a target
Names = Mapping[int, str]  # the names of the columns that may hold text, by their places


@dataclass(frozen=True)
class Reading:
    """The tidied pairs of a file. `choice` tells a user how the source and the target were told apart."""

    choice: str
    pairs: Iterator[Numbered]
    may_start_with_header: bool = False  # its first pair is unlike the others

    def __iter__(self) -> Iterator[Numbered]:
        return self.pairs


class UntidyReading(Reading):
    """Its `pairs` are as they were written, and are tidied as they are read. In mojibake, a space may be a byte."""

    def __iter__(self) -> Iterator[Numbered]:
        return ((line, tidy(source), tidy(target)) for line, source, target in self.pairs)


class Header(Enum):
    """Whether a table's first row names its columns."""

    NO = auto()
    LIKELY = auto()  # one cell names a language, but the row could be a pair, such as `Polish` and `polerować`
    YES = auto()


def judge_header(cells: Sequence[str], languages: tuple[str, str]) -> Header:
    """A row whose cells name different languages or sides is no translation, so it is a header."""
    labels = [read_label(cell) for cell in cells]
    found = best_places(labels, languages)
    if all(found) or {label.side for label in labels} >= {0, 1}:
        return Header.YES
    for language in languages:
        known = [label for label in labels if label.fit(language) > Fit.MENTIONED]
        if known and len(labels) > 1:
            others = [label for label in labels if label is not known[0]]
            if not others or any(label.mentions(language) for label in others):  # `English` and `anglais`
                return Header.NO
            return Header.YES if any(label.side is not None for label in others) else Header.LIKELY
    widespread = [_widespread_languages(label) for label in labels]
    return (
        Header.YES
        if any(one and other and not one & other for one in widespread for other in widespread)
        else Header.NO
    )


def choose_by_names(names: Names, languages: tuple[str, str], where: str, in_order: bool = False) -> tuple[int, int]:
    """The places of the source and the target. A language counts before a side, and one known name decides for two.

    With `in_order`, two columns whose names say nothing are the source and the target in that order.
    """
    places, labels = list(names), [read_label(name) for name in names.values()]
    found = best_places(labels, languages)
    free = [at for at in range(len(labels)) if not any(at in known for known in found)]
    for side in (0, 1):
        found[side] = found[side] or [at for at in free if labels[at].side == side]
    if len(labels) == 2:
        if in_order and not any(found):
            found = [[at] if not _widespread_languages(labels[at]) else [] for at in (0, 1)]
        for side, other in ((0, 1), (1, 0)):
            if not found[side] and len(found[other]) == 1 and not _is_foreign(labels[1 - found[other][0]]):
                found[side] = [1 - found[other][0]]
    if len(found[0]) == len(found[1]) == 1:
        return places[found[0][0]], places[found[1][0]]
    raise cannot_tell(list(names.values()), languages, where)


def choose_by_flag(names: Sequence[str], columns: str, where: str) -> tuple[int, int]:
    """The places that `--columns` picks."""
    sources, targets = flag_places(names, columns)
    if len(sources) == len(targets) == 1 and sources != targets:
        return sources[0], targets[0]
    raise InputError(f"{where}: --columns {columns} does not pick two of {_shown(names)}")


def flag_places(names: Sequence[str], columns: str) -> list[list[int]]:
    """For each half of `--columns`, every place that it fits."""
    return [
        [place for place, name in enumerate(names) if _is_picked(wanted, place, name)]
        for wanted in parse_columns(columns)
    ]


def parse_columns(columns: str) -> list[str]:
    wanted = [tidy(name).casefold() for name in columns.split(",")]
    if len(wanted) != 2 or not all(wanted) or wanted[0] == wanted[1] or any(re.fullmatch("0+", one) for one in wanted):
        raise InputError(f"--columns {columns}: give two different names or numbers from 1, such as en,fr or 2,3")
    return wanted


def cannot_tell(names: Sequence[str], languages: tuple[str, str], where: str) -> InputError:
    if len(names) < 2:
        return InputError(f"{where}: holds {_shown(names) or 'nothing'}, where a source and a target are needed")
    return InputError(
        f"{where}: cannot tell which of {_shown(names)} are {languages[0]} and {languages[1]}; "
        "pick them by name or number with --columns SOURCE,TARGET"
    )


def _is_picked(wanted: str, place: int, name: str) -> bool:
    return int(wanted) == place + 1 if re.fullmatch("[0-9]{1,9}", wanted) else tidy(name).casefold() == wanted


def _is_foreign(label: Label) -> bool:
    """Whether it names a language that was not asked for. Most words of three letters are some language's code."""
    return any(len(str(one.language)) == 2 or not label.is_bare_code for one in label.named)


def _widespread_languages(label: Label) -> set[str]:
    """Those with a code of two letters that it names in full. Many rarer languages' names are also everyday words."""
    languages = () if label.is_bare_code else by_name(label.text) or label.named
    return {str(one.language) for one in languages if len(str(one.language)) == 2}


def _shown(names: Sequence[str]) -> str:
    shown = [repr(tidy(name)[:SHOWN_LENGTH]) for name in names[:SHOWN_NAMES]]
    return ", ".join([*shown, "..."] if names[SHOWN_NAMES:] else shown)
