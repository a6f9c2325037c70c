"""Which columns of a table, or keys of a record, hold the source and the target."""

import re
from collections.abc import Sequence

from ..errors import InputError
from ..text.lines import tidy
from .languages import closest_tags, is_language

ROLES = (("source", "src", "original"), ("target", "tgt", "trg", "translation"))
FILLER = re.compile("(text|string|sentence|segment|term|phrase|word)s?$")
MAX_NAME_LENGTH = 40


def parse_columns(columns: str) -> list[str]:
    wanted = [tidy(name).casefold() for name in columns.split(",")]
    if len(wanted) != 2 or not all(wanted) or wanted[0] == wanted[1] or any(re.fullmatch("0+", one) for one in wanted):
        raise InputError(f"--columns {columns}: give two different names or numbers from 1, such as en,fr or 2,3")
    return wanted


def find_columns(names: Sequence[str], languages: tuple[str, str], columns: str | None) -> list[list[int]]:
    """For the source and for the target, every place that fits. One each is an answer."""
    if columns is not None:
        return [_places_of(wanted, names) for wanted in parse_columns(columns)]
    labels = [_label(name) for name in names]
    return [
        closest_tags(language, labels) or [place for place, label in enumerate(labels) if label in roles]
        for language, roles in zip(languages, ROLES, strict=True)
    ]


def choose_columns(
    names: Sequence[str], languages: tuple[str, str], columns: str | None, where: str
) -> tuple[int, int]:
    """The places of the source and the target, or an error that lists `names`."""
    sources, targets = find_columns(names, languages, columns)
    if len(sources) == len(targets) == 1 and sources != targets:
        return sources[0], targets[0]
    shown = ", ".join(repr(name[:MAX_NAME_LENGTH]) for name in names[:12]) + ", ..." * (len(names) > 12)
    if len(names) < 2:
        raise InputError(f"{where}: holds {shown or 'nothing'}, where a source and a target are needed")
    if columns is not None:
        raise InputError(f"{where}: --columns {columns} does not pick two of {shown}")
    raise InputError(
        f"{where}: cannot tell which of {shown} are {languages[0]} and {languages[1]}; "
        "pick them by name or number with --columns SOURCE,TARGET"
    )


def is_header(cells: Sequence[str], languages: tuple[str, str]) -> bool:
    """Whether a cell names one of these languages or a side, and a different cell names any language or side."""
    labels = {_label(cell) for cell in cells}
    ours = {
        label
        for label in labels
        if any(label in roles for roles in ROLES) or any(closest_tags(language, [label]) for language in languages)
    }
    return bool(ours) and len(ours | set(filter(is_language, labels))) > 1


def _places_of(wanted: str, names: Sequence[str]) -> list[int]:
    if re.fullmatch("[0-9]{1,9}", wanted):
        return [int(wanted) - 1] if int(wanted) <= len(names) else []
    return [place for place, name in enumerate(names) if tidy(name).casefold() == wanted]


def _label(name: str) -> str:
    """What a name says of its column: `sourceString` gives source, `text_pt_BR` pt-br, and `French (fr)` french-fr."""
    if len(name) > MAX_NAME_LENGTH:
        return ""
    words = re.split(r"[\s_()/-]+|(?<=[a-z])(?=[A-Z])", tidy(name).strip('"#:'))
    label = "-".join(filter(None, (FILLER.sub("", word.casefold()) for word in words)))
    return "source" if any(words) and not label else label  # as in the header `Term,Translation`
