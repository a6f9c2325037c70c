"""The table of dropped pairs."""

import csv
from typing import IO

from .clean import Fault


class DroppedPairs:
    """Writes each dropped pair with its reason and origin, as spreadsheets read it, and counts the reasons."""

    def __init__(self, file: IO[str], languages: tuple[str, str]) -> None:
        self.counts = {fault.label: 0 for fault in Fault if fault}
        self._table = csv.writer(file, csv.excel_tab, lineterminator="\n")
        self._table.writerow(["reason", "corpus", "line", *languages])

    def add(self, fault: Fault, corpus: str, line: int, source: str, target: str) -> None:
        reason = fault.label
        self.counts[reason] += 1
        self._table.writerow([reason, _as_text(corpus), line, _as_text(source), _as_text(target)])


def _as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running the cell as a formula."""
    return "'" + cell if cell.startswith(("=", "+", "-", "@")) else cell
