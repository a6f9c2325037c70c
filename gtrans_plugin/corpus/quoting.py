"""Tells a spreadsheet's quotation marks from those of the text, in files whose format does not say."""

import re
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice

EARLIER_LINES = 1000  # the evidence is these lines before the first quotation mark,
LATER_LINES = 50_000  # and these from it on
QUOTED = r'"([^"]*(?:""[^"]*)*)"'
QUOTED_CELL = re.compile(QUOTED)
QUOTED_IN_TABLE = re.compile(rf"(?<![^\t\n]){QUOTED}(?=[\t\n])")
QUOTED_LINE = re.compile(r'^"([^"\n]*(?:""[^"\n]*)*)"$', re.MULTILINE)


def split_at_quoting(
    lines: Iterator[str], cell: re.Pattern[str], fewest: int = 1
) -> Iterator[tuple[bool, Iterator[str]]]:
    """Gives the lines before the first quotation mark and then the rest, each with whether they are quoted as CSV.

    `cell` matches a quoted cell. Without doubled marks, it takes `fewest` of them to show quoting.
    The first part must be read before the second is asked for.
    """
    earlier: deque[str] = deque(maxlen=EARLIER_LINES)
    later: list[str] = []

    def unmarked() -> Iterator[str]:
        for line in lines:
            if '"' in line:
                later.extend(chain([line], islice(lines, LATER_LINES)))
                return
            earlier.append(line)
            yield line

    yield False, unmarked()
    evidence = "".join(f"{line.rstrip(' ')}\n" for line in chain(earlier, later))
    yield _is_quoted(evidence, cell, fewest), chain(later, lines)


def unquoted(cell: str) -> str:
    found = QUOTED_CELL.fullmatch(cell.rstrip(" "))
    return found[1].replace('""', '"') if found else cell


def _is_quoted(text: str, cell: re.Pattern[str], fewest: int) -> bool:
    """Whether a CSV writer would have set every mark so. Doubled marks, which prose lacks, outweigh a few others."""
    quoted, bare = cell.findall(text), cell.sub("", text)
    # A writer quotes all text below the header, or else each cell that holds one of certain characters.
    quotes_all = not any(map(str.isalpha, bare.partition("\n")[2]))
    reasons = {'"', "\t", "\n", *(character for character in ",; " if character not in bare)}
    needless = sum(bool(one) and not quotes_all and reasons.isdisjoint(one) for one in quoted)
    across_rows = sum("\t" in one and "\n" in one for one in quoted)  # a quotation of several sentences
    against = len(re.findall('"[^\t\n]*', bare)) + needless + across_rows
    return (against == 0 and len(quoted) >= fewest) or against < sum('""' in one for one in quoted)
