"""Tables of results, written for a terminal, in Markdown or in LaTeX. Whatever a cell holds stays text."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

MARKDOWN_MARKS = re.compile(r"[\\`*_\[\]<>|&~$#!@:^{}]|(?<=www)\.")
MARKDOWN_LIST = re.compile(r"^(\d*)([-+.)])")  # at the start of a paragraph
LATEX_MARKS = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "`": r"\textasciigrave{}", '"': r"\texttt{\char34}", "±": r"$\pm$"},
    **{mark: f"{{{mark}}}" for mark in "[]*"},  # at the start of a row, they would belong to the \\ before it
}
LATEX_LIGATURE = re.compile(r"([-',])(?=\1)")
TEST_OF_SEEDS = "Welch's t-test over the runs, with the variance from resampling the sentences added"


@dataclass
class Table:
    """The first `text_columns` are aligned to the left, and the rest hold numbers. Notes and signatures go below."""

    header: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    signatures: list[str] = field(default_factory=list)  # sacreBLEU's, which hold no text of a user's
    text_columns: int = 1

    def text(self) -> str:
        lines = self._cells(visible)
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        pads = [str.ljust if at < self.text_columns else str.rjust for at in range(len(widths))]
        rows = [
            "  ".join(pad(cell, width) for pad, cell, width in zip(pads, line, widths, strict=True)).rstrip()
            for line in lines
        ]
        return "\n".join([*rows, *map(visible, self.notes), *self.signatures]) + "\n"

    def markdown(self) -> str:
        header, *rows = self._cells(_in_markdown)
        rule = ["---" if at < self.text_columns else "---:" for at in range(len(header))]
        lines = [f"| {' | '.join(line)} |" for line in (header, rule, *rows)]
        notes = [MARKDOWN_LIST.sub(r"\1\\\2", _in_markdown(note.strip())) for note in self.notes]
        return "\n\n".join(["\n".join(lines), *notes, *(f"`{one}`" for one in self.signatures)]) + "\n"

    def latex(self) -> str:
        """It needs no package."""
        header, *rows = (" & ".join(line) + r" \\" for line in self._cells(_in_latex))
        columns = "l" * self.text_columns + "r" * (len(self.header) - self.text_columns)
        tabular = [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"]
        notes = [rf"\par{{\footnotesize {_in_latex(note)}\par}}" for note in (*self.notes, *self.signatures)]
        return "\n".join([r"\begin{table}", r"\centering", *tabular, *notes, r"\end{table}"]) + "\n"

    def _cells(self, written: Callable[[str], str]) -> list[list[str]]:
        return [list(map(written, line)) for line in (self.header, *self.rows)]


def visible(text: str) -> str:
    """A line break or a control character is shown by its code point."""
    return "".join(one if one.isprintable() else f"[U+{ord(one):04X}]" for one in text)


def _in_markdown(text: str) -> str:
    return MARKDOWN_MARKS.sub(r"\\\g<0>", visible(text))


def _in_latex(text: str) -> str:
    return LATEX_LIGATURE.sub(r"\1{}", "".join(LATEX_MARKS.get(one, one) for one in visible(text)))


def with_spread(mean: float, deviation: float | None, digits: int = 2) -> str:
    return f"{mean:.{digits}f}" + ("" if deviation is None else f" ± {deviation:.{digits}f}")


def score_table(results: Mapping[str, Any]) -> Table:
    """Makes the table of what `evaluate_runs` returns."""
    systems: Sequence[Mapping[str, Any]] = results["systems"]
    has_seeds = any(one["runs"] > 1 for one in systems)
    columns = {"System": [one["name"] for one in systems]}
    if has_seeds:
        columns["Runs"] = [str(one["runs"]) for one in systems]
    columns |= score_columns(systems, list(results["signatures"]))
    return Table(list(columns), rows_of(columns), score_notes(results), signatures_of(results))


def rows_of(columns: Mapping[str, Sequence[str]]) -> list[list[str]]:
    return [list(row) for row in zip(*columns.values(), strict=True)]


def signatures_of(results: Mapping[str, Any]) -> list[str]:
    return [f"{name}|{signature}" for name, signature in results["signatures"].items()]


def score_columns(systems: Sequence[Mapping[str, Any]], metrics: Sequence[str]) -> dict[str, list[str]]:
    """Returns a column for each metric, and one for its p-values. A system that lacks a number gets an empty cell."""
    columns = {}
    for name in metrics:
        columns[name] = [with_spread(one[name], one.get(f"{name} sd")) if name in one else "" for one in systems]
        if any(p_values := [_p_value(one.get(f"{name} p")) for one in systems]):
            columns[f"{name} p"] = p_values
    return columns


def _p_value(p: float | None) -> str:
    return "" if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"


def score_notes(results: Mapping[str, Any]) -> list[str]:
    """Says what the numbers are."""
    first, *others = results["systems"]
    notes = []
    if any(one["runs"] > 1 for one in (first, *others)):
        notes.append("A system of several runs has their mean and standard deviation.")
    is_tested = [any(key.endswith(" p") for key in one) for one in others]
    if any(is_tested):
        test = TEST_OF_SEEDS if first["runs"] > 1 else "paired bootstrap, which tests these outputs and no other seeds"
        notes.append(f"Each p is of the difference from {first['name']}, by {test}.")
    if not all(is_tested):
        notes.append("A system with one run is not tested against one with several.")
    return [" ".join(notes)] if notes else []
