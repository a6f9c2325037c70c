"""Rewrites the docs' marked tables, and the figures that they show, from the store of results.

A page marks a table with these two lines. Between them go the table and then its method, command and machine:

    <!-- table: NAME -->
    <!-- end of table -->

`<!-- table: NAME, without method -->` leaves the method out, for a table that follows another of the same method.
"""

import argparse
import re
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from textwrap import fill

from .paths import ROOT
from .store import RESULTS, Table, tables_in

OPENING = "<!-- table:"
MARKED = re.compile(
    r"^(<!-- table: ([\w. -]+)(, without method)? -->\n)(?:(?!<!-- table:).*\n)*?(<!-- end of table -->)", re.MULTILINE
)


def stored_tables() -> dict[str, Table]:
    return {name: table for path in sorted(RESULTS.rglob("*.json")) for name, table in tables_in(path).items()}


def pages() -> list[Path]:
    return [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def with_method(table: Table) -> str:
    # The command has a line of its own, so that it is never broken.
    words = fill(f"{table.method} Machine: {table.machine}.", 120, break_long_words=False, break_on_hyphens=False)
    return f"{table.markdown()}\n\n{words}\nFrom `{table.command}`."


def rewritten(page: str, tables: Mapping[str, Table]) -> str:
    """Returns the page with the stored tables between their markers."""

    def filled(marked: re.Match[str]) -> str:
        opening, name, is_bare, closing = marked.groups()
        if name not in tables:
            raise ValueError(f"the store has no table {name}; `run.sh docs --list` shows those that it has")
        return f"{opening}{tables[name].markdown() if is_bare else with_method(tables[name])}\n\n{closing}"

    text, count = MARKED.subn(filled, page)
    if count != sum(line.startswith(OPENING) for line in page.split("\n")):
        raise ValueError("a table's marker is misspelt, or `<!-- end of table -->` does not follow it")
    return text


def changes() -> Iterator[tuple[Path, str]]:
    """Yields each page that differs from the store, with its right text."""
    tables = stored_tables()
    for page in pages():
        old = page.read_text("utf-8")
        try:
            new = rewritten(old, tables)
        except ValueError as error:
            sys.exit(f"error: {page}: {error}")
        if new != old:
            yield page, new


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--list", action="store_true", help="only print every stored table, under its marker")
    if parser.parse_args().list:
        for name, table in stored_tables().items():
            print(f"{OPENING} {name} -->\n{with_method(table)}\n\n<!-- end of table -->\n")
        return
    from .figures import FIGURES

    for page, text in list(changes()):
        page.write_text(text, "utf-8")
        print(f"Rewrote {page}")
    shown = "".join(page.read_text("utf-8") for page in pages())
    for name, draw in FIGURES.items():
        if f"{name})" in shown and draw(ROOT / "docs" / name):
            print(f"Drew {ROOT / 'docs' / name}")


if __name__ == "__main__":
    main()
