"""What the first cells of two columns show: a column that is no text, or a first row that may be a header."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path

from ..errors import InputError
from ..text.words import size_of
from .columns import SHOWN_LENGTH, Reading
from .rows import HEAD_LINES
from .scripts import main_script

NEARLY_ALL = 0.9
LEAST_ROWS = 5  # fewer do not show what a column holds
NAME_WORDS, NAME_LETTERS = 2, 24  # the most that a column's name has

NOT_TEXT = {
    "dictionaries or lists; save each language in a column of its own, or the records as JSON lines": re.compile(
        r"""\{\s*['"][^'"]*['"]\s*:.*\}|\[\s*['"{].*\]""", re.DOTALL
    ),
    "numbers, as an index does": re.compile(r"[-+]?\d[\d.,]*"),
    "ids": re.compile(r"(?=\S*?(?:\d|\w[_./:]\w))[\w.:/#@=?&%-]+", re.ASCII),
}


def with_text_columns(reading: Reading, path: Path, languages: tuple[str, str]) -> Reading:
    """Refuses a column of numbers, ids or records. A user who means such a column picks it with `--columns`."""
    head = list(islice(reading.pairs, HEAD_LINES))
    columns = [[cell for pair in head if (cell := str(pair[side]).strip())] for side in (1, 2)]
    for kind, pattern in NOT_TEXT.items():
        for language, cells in zip(languages, columns, strict=True):
            found = list(filter(pattern.fullmatch, cells))
            if len(found) >= max(LEAST_ROWS, NEARLY_ALL * len(cells)):
                name, _, cure = kind.partition("; ")
                raise InputError(
                    f"{path}: the column taken for {language} is not text: it holds {name}, such as "
                    f"{found[0][:SHOWN_LENGTH]!r}; {cure or 'add the text, or pick the columns with --columns'}"
                )
    return replace(reading, pairs=chain(head, reading.pairs))


def may_be_header(rows: Sequence[Sequence[str]]) -> bool:
    """Whether the first of these pairs is two names, and unlike the rest: they are sentences, or in another script."""
    first, *below = rows or [()]
    if len(below) < LEAST_ROWS or not all(map(_is_like_a_name, first)):
        return False
    for side, cell in enumerate(first):
        script = main_script(cell)
        unlike = [not _is_like_a_name(row[side]) or main_script(row[side]) != script for row in below]
        if sum(unlike) >= NEARLY_ALL * len(below):
            return True
    return False


def _is_like_a_name(cell: str) -> bool:
    return cell.strip()[-1:].isalnum() and size_of(cell) <= NAME_LETTERS and len(cell.split()) <= NAME_WORDS
