"""Gives text in one language the repairs and the checks that a side of a corpus gets."""

from collections.abc import Iterable, Iterator
from itertools import islice

from ...text.lines import tidy
from .repair import repair
from .sides import Side
from .spool import BLOCK_PAIRS

COLUMNS, LOST, FOREIGN = "with several columns", "with lost characters", "in another language"


def checked_lines(lines: Iterable[str], side: Side | None) -> Iterator[tuple[str, str | None]]:
    """Yields each line that has text, repaired, with its fault if it has one. `side` is what it should look like."""
    rest = (_repaired(line) for line in lines if tidy(line))
    while block := list(islice(rest, BLOCK_PAIRS)):
        texts, nothing = [text for text, _ in block], [""] * len(block)
        is_foreign = side.is_foreign(texts, nothing) | side.is_in_other_script(texts, nothing) if side else nothing
        for (text, fault), foreign in zip(block, is_foreign, strict=True):
            yield text, fault or (FOREIGN if foreign else None)


def _repaired(line: str) -> tuple[str, str | None]:
    _, (legible, _), (text, _), is_lost = repair(line)
    return text or legible, LOST if is_lost else COLUMNS if "\t" in line.strip() else None
