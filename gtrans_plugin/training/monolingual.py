"""Filters text that a model is to translate into more training pairs, and counts its lines by what becomes of them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

from ..corpus.checks.corpus import MOST
from ..corpus.checks.one_side import checked_lines
from ..corpus.checks.sides import Side, Sides
from ..corpus.checks.spool import Block
from ..corpus.plain import read_sentences
from ..corpus.run_ons import RunOns
from ..corpus.seen import all_keys
from ..text.lines import read_lines, tidy
from .layout import Layout
from .run import Run
from .verdict import FailureError

CHUNK_LINES = 1000  # the time is checked after each
SAMPLE_PAIRS = 5000  # of the corpus, which show what each language looks like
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


class AddedText:
    """The file of `--source-text` or of `--monolingual`, which exclude each other. A run may have neither."""

    def __init__(self, run: Run) -> None:
        settings, is_source = run.settings, bool(run.settings.source_text)
        self.flag, self.path = (
            "--source-text" if is_source else "--monolingual",
            settings.source_text or settings.monolingual,
        )
        sides = _sides_of(run.layout) if self.path and not settings.trust_corpus else []
        self.side = sides[0 if is_source else 1] if sides else None

    def checked(self) -> Iterator[tuple[str, str | None]]:
        return checked_lines(read_sentences(Path(self.path)) if self.path else (), self.side)

    def count(self) -> int:
        """Counts the lines that have text, without the time that checking them takes."""
        return sum(1 for line in read_sentences(Path(str(self.path))) if tidy(line))

    def require_sound(self) -> None:
        """Fails before any training, if the file's first lines show that it is not what its flag takes."""
        faults = [fault for _, fault in islice(self.checked(), CHUNK_LINES)]
        if (counts := Counter(filter(None, faults))).total() > MOST * len(faults):
            language = "source" if self.flag == "--source-text" else "target"
            raise FailureError(
                f"of the first {len(faults):,} lines of {self.flag} {self.path}, most cannot be used "
                f"({describe(counts)}); give one sentence on each line, in the {language} language alone"
            )

    def usable_lines(
        self, held_out: HeldOut, fault_of: Callable[[str], str | None], counts: Counter[str], known: Iterable[str] = ()
    ) -> Iterator[str]:
        """Yields the lines to translate, and counts the others. One that is among the `known` lines is a repeat."""
        used = set(map(hash, known))
        for line, flaw in self.checked():
            if fault := HELD_OUT if line in held_out else "repeated" if hash(line) in used else flaw or fault_of(line):
                counts[fault] += 1
            else:
                used.add(hash(line))
                yield line


def _sides_of(layout: Layout) -> list[Side]:
    files, sample = layout.files("train"), Block()
    stride = 1 + sum(1 for _ in read_lines(files[0])) // SAMPLE_PAIRS
    for source, target in islice(zip(*map(read_lines, files), strict=True), 0, None, stride):
        sample.add(source, target, 0)
    return Sides([sample], (layout.languages[0], layout.languages[1])).sides


def describe(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {fate}" for fate, number in counts.items() if number) or "it is empty"
