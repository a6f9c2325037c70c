"""Filters text that a model is to translate into more training pairs, and counts its lines by what becomes of them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping

from ..corpus.run_ons import RunOns
from ..corpus.seen import all_keys
from .layout import Layout

CHUNK_LINES = 1000  # the time is checked after each
TRANSLATED, HELD_OUT = "translated", "in the validation or test set"
OVER_LONG, NO_TIME = "over-long", "left for lack of time"


class HeldOut:
    """The texts that share a sentence with a run's validation or test pairs, by the rules that split its corpus."""

    def __init__(self, layout: Layout) -> None:
        lines = [line for split in ("valid", "test") for side in layout.lines(split) for line in side]
        self._keys = {key for line in lines for key in all_keys(line)}
        self._run_ons = RunOns(lines)

    def __contains__(self, text: str) -> bool:
        return not self._keys.isdisjoint(all_keys(text)) or self._run_ons.holds([text])


def usable_lines(
    lines: Iterable[str],
    held_out: HeldOut,
    fault_of: Callable[[str], str | None],
    counts: Counter[str],
    known: Iterable[str] = (),
) -> Iterator[str]:
    """Yields the lines to translate, and counts the others. One that is among the `known` lines is a repeat."""
    used = set(map(hash, known))
    for line in filter(None, lines):
        if fault := HELD_OUT if line in held_out else "repeated" if hash(line) in used else fault_of(line):
            counts[fault] += 1
        else:
            used.add(hash(line))
            yield line


def describe(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {fate}" for fate, number in counts.items() if number) or "it is empty"
