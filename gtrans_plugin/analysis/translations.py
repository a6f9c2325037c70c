"""Reads translations and references as the plain text that a true score needs."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError
from ..text.lines import read_written_lines, tidy, without_blank_end

GENERATED = re.compile(r"D-(\d{1,18})\t[^\t]*\t(.*)", re.DOTALL)
WORD_START = re.compile("(?:^| )▁")  # SentencePiece's mark, which nearly every line has
WORD_GOES_ON = re.compile(r"(?<=[^\s@])@@(?: |$)")  # subword-nmt's, which a line of common words lacks


def read_translations(path: Path) -> list[str]:
    """Plain lines, or the best translations in the output of `fairseq-generate`, in their input's order."""
    lines = list(read_written_lines(path))
    if generated := {int(found[1]): found[2] for found in map(GENERATED.match, reversed(lines)) if found}:
        if max(generated) >= len(generated):
            missing = next(index for index in range(len(generated)) if index not in generated)
            raise InputError(f"{path} has no translation D-{missing}; is it the output of one whole run?")
        lines = [generated[index] for index in range(len(generated))]
    return join_subwords([tidy(line) for line in lines])


def join_subwords(lines: list[str]) -> list[str]:
    """Turns text that is still in subwords into words. A mark in a few lines of a file is part of its text."""
    if _share(WORD_START, lines) > 0.5:
        return [tidy(line.replace(" ", "").replace("▁", " ")) for line in lines]
    if _share(WORD_GOES_ON, lines) > 0.05:
        return [WORD_GOES_ON.sub("", line) for line in lines]
    return lines


def aligned(lines: Sequence[str], path: Path, references: Sequence[str], reference_path: Path) -> list[str]:
    """One line for each reference. Blank lines beyond them are dropped."""
    if len(lines) < len(references) or any(lines[len(references) :]):
        count = len(lines) if len(lines) < len(references) else len(without_blank_end(lines))
        raise InputError(f"{path} has {count:,} lines but {reference_path} has {len(references):,}")
    return list(lines[: len(references)])


def refuse_other_tokenisation(
    lines: Sequence[str], path: Path, references: Sequence[str], reference_path: Path
) -> None:
    """Tokenised text loses matches against raw text. It shows in a space before the last full stop."""
    shares = [_share(re.compile(r"\w \.$"), one) for one in (lines, references)]
    have_full_stops = all(any(line.endswith(".") for line in one) for one in (lines, references))
    if have_full_stops and max(shares) > 0.5 and min(shares) < 0.05:
        tokenised, raw = (path, reference_path) if shares[0] > shares[1] else (reference_path, path)
        raise InputError(
            f"{tokenised} is tokenised and {raw} is not, which lowers BLEU; "
            "detokenise it, or name a tokeniser with --tokenize to score it as it is"
        )


def _share(pattern: re.Pattern[str], lines: Sequence[str]) -> float:
    """The share of the lines with text that have `pattern`."""
    return sum(bool(pattern.search(line)) for line in lines) / max(sum(map(bool, lines)), 1)
