"""The table of dropped pairs."""

import csv
from pathlib import Path
from typing import IO

from ..text.spreadsheet import as_text
from .checks.corpus import CheckedPair
from .checks.findings import Finding

DROPPED_FILE = "dropped.tsv"
HEADER = ["reason", "corpus", "line"]


class DroppedPairs:
    """Writes each dropped pair with its reason and origin, as spreadsheets read it."""

    def __init__(self, file: IO[str], languages: tuple[str, str]) -> None:
        self._table = csv.writer(file, csv.excel_tab, lineterminator="\n")
        self._table.writerow([*HEADER, *languages])

    def add(self, reason: Finding, pair: CheckedPair) -> None:
        self._table.writerow([reason.label, as_text(pair.part.corpus), pair.line, *map(as_text, pair.original)])


def earlier_languages(folder: Path) -> list[str]:
    """Returns the languages of the splits that were written in a folder, which the table's header names."""
    if not (folder / DROPPED_FILE).is_file():
        return []
    with (folder / DROPPED_FILE).open(encoding="utf-8", errors="replace") as file:
        header = file.readline(1000).rstrip("\n").split("\t")
    return header[len(HEADER) :] if header[: len(HEADER)] == HEADER else []
