"""Tells what the checks found, by kind and line."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .corpus import CheckedCorpora, CheckedPair, Part, describe_offset
from .findings import DROPPED, REPAIRED, Finding, has

SHOWN_STRETCHES = 20  # of each kind in each corpus
SHOWN_EXAMPLES = 2
SHOWN_CHARACTERS = 100

MEANINGS = {
    Finding.EMPTY: "a side has no text",
    Finding.UNTRANSLATED: "both sides are the same sentence",
    Finding.DUPLICATE: "an earlier pair is the same",
    Finding.LENGTH_RATIO: "one side is far too long for the other",
    Finding.SHIFTED: "the translation stands on another line",
    Finding.MISALIGNED: "the two sides of a stretch are unrelated",
    Finding.WRONG_LANGUAGE: "a side is in another language",
    Finding.WRONG_SCRIPT: "a side has no letter of the script that the rest of that side is in",
    Finding.LOST_CHARACTERS: "a side has ? or \N{REPLACEMENT CHARACTER} for its letters, or mojibake beyond repair",
    Finding.LOW_SCORE: "the model finds the target hardly likelier after this source than after another",
    Finding.SWAPPED: "the source and the target have changed places",
    Finding.MOJIBAKE: "UTF-8 was read in another encoding",
    Finding.STRAY_ENTITIES: "plain text has HTML entities",
    Finding.DOUBTFUL_LANGUAGE: "a side may be in another language, but the identifier does not know its own",
}


class Stretch(NamedTuple):
    """Neighbouring pairs with one finding. Its lines are those of the file."""

    first_line: int
    last_line: int
    pairs: int
    offset: int  # of shifted pairs, how many pairs later the translation stands

    def __str__(self) -> str:
        lines = str(self.first_line) if self.pairs == 1 else f"{self.first_line}-{self.last_line}"
        return f"{lines} ({describe_offset(self.offset)})" if self.offset else lines


def stretches(checked: CheckedCorpora, part: Part, kind: Finding) -> Iterator[Stretch]:
    lines, is_found = checked.lines[part.rows], has(checked.findings[part.rows], kind)
    offsets = checked.offsets[part.rows] if kind is Finding.SHIFTED else np.zeros(len(lines), np.int32)
    starts = np.flatnonzero(np.diff(is_found, prepend=~is_found[:1]) | (np.diff(offsets, prepend=0) != 0))
    for start, end in zip(starts, np.append(starts[1:], len(lines)), strict=True):
        if is_found[start]:
            yield Stretch(int(lines[start]), int(lines[end - 1]), int(end - start), int(offsets[start]))


def report_lines(checked: CheckedCorpora) -> Iterator[str]:
    examples = _examples(checked)
    for kind, meaning in MEANINGS.items():
        if count := int(has(checked.findings, kind).sum()):
            yield f"{kind.label}: {_pairs(count)} to {kind.action}, in which {meaning}"
            for part in checked.parts:
                found = stretches(checked, part, kind)
                if shown := ", ".join(map(str, islice(found, SHOWN_STRETCHES))):
                    rest = sum(stretch.pairs for stretch in found)
                    more = f", and {rest:,} more (--json lists all)" if rest else ""
                    yield f"  {part.files}, {'line' if shown.isdigit() else 'lines'} {shown}{more}"
            for pair in examples[kind]:
                yield from _example_lines(pair, checked.languages)
            yield ""
    for part in checked.parts:
        yield from (f"{part.files}: {flaw}." for flaw in part.flaws.values())
    is_dropped = has(checked.findings, DROPPED)
    dropped, repaired = int(is_dropped.sum()), int(np.sum(has(checked.findings, REPAIRED) & ~is_dropped))
    sound = len(is_dropped) - dropped - repaired
    yield f"{_pairs(len(is_dropped))}: {sound:,} to keep as they are, {repaired:,} to repair, {dropped:,} to drop"


def as_json(checked: CheckedCorpora, gains: NDArray[np.float32] | None) -> list[dict[str, Any]]:
    results = []
    for part in checked.parts:
        lines = checked.lines[part.rows]
        findings = [
            {"kind": kind.label, "action": kind.action, **stretch._asdict()}
            for kind in MEANINGS
            for stretch in stretches(checked, part, kind)
        ]
        result = {"corpus": part.corpus, "pairs": len(lines), "flaws": list(part.flaws.values()), "findings": findings}
        if gains is not None:
            scores = zip(lines.tolist(), gains[part.rows].tolist(), strict=True)
            result["scores"] = [[line, round(gain, 3)] for line, gain in scores if math.isfinite(gain)]
        results.append(result)
    return results


def _pairs(count: int) -> str:
    return "1 pair" if count == 1 else f"{count:,} pairs"


def _examples(checked: CheckedCorpora) -> dict[Finding, list[CheckedPair]]:
    """Takes pairs from within each kind's findings, since the edge of a stretch is its least certain part."""
    rows = {}
    for kind in MEANINGS:
        found = np.flatnonzero(has(checked.findings, kind))
        rows[kind] = [int(part[len(part) // 2]) for part in np.array_split(found, SHOWN_EXAMPLES) if len(part)]
    wanted = {row for own in rows.values() for row in own}
    pairs = {
        row: pair for row, pair in enumerate(islice(checked.pairs(), max(wanted, default=-1) + 1)) if row in wanted
    }
    return {kind: [pairs[row] for row in own] for kind, own in rows.items()}


def _example_lines(pair: CheckedPair, languages: tuple[str, str]) -> Iterator[str]:
    yield f"  for example, {pair.part.corpus}, line {pair.line}"
    for language, text in zip(languages, pair.original, strict=True):
        shown = text if len(text) <= SHOWN_CHARACTERS else text[:SHOWN_CHARACTERS] + "..."
        # Mojibake holds control characters, which a terminal would obey.
        yield f"    {language}: " + "".join(one if one.isprintable() else ascii(one)[1:-1] for one in shown)
