"""Rows of a table that people will open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable


def as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running the cell as a formula."""
    return "'" + cell if cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def spreadsheet_row(cells: Iterable[str | int | float]) -> str:
    """One row of a TSV file, with its line end."""
    row = io.StringIO()
    writer = csv.writer(row, csv.excel_tab, lineterminator="\n")
    writer.writerow([as_text(cell) if isinstance(cell, str) else cell for cell in cells])
    return row.getvalue()
