"""Finds a held-out text that runs on into another with no full stop between them, as a headline does."""

from collections.abc import Iterable, Iterator, Sequence

import regex

from .seen import sentence_key

END_BYTES = 24  # the shortest text that is looked for
MOST_CHARACTERS = 400  # of a headline

_GAP = regex.compile(r"(?<![,;]) (?=\W?[\p{Lu}\p{Han}])")


class RunOns:
    """A sentence may start at any capital. Those are too many to hash, so only a text with a known end is cut."""

    def __init__(self, held_out: Iterable[str]) -> None:
        texts = [text for text in held_out if len(text.encode()) >= END_BYTES]
        self._ends = {end for text in texts for end in _ends(text)}
        self._whole = set(map(sentence_key, texts))
        self._halves = {half for text in texts for half in _halves(text)}

    def holds(self, row: Sequence[str]) -> bool:
        """Whether a side starts or ends with a held-out text, or a held-out text with that side."""
        return any(
            sentence_key(text) in self._halves or not self._whole.isdisjoint(_halves(text))
            for text in row
            if self._ends and not self._ends.isdisjoint(_ends(text))
        )


def _ends(text: str) -> tuple[bytes, bytes]:
    data = text.encode()
    return data[:END_BYTES], data[-END_BYTES:]


def _halves(text: str) -> Iterator[str]:
    for gap in _GAP.finditer(text, 0, MOST_CHARACTERS):
        yield sentence_key(text[: gap.start()])
        if len(text) < 3 * MOST_CHARACTERS:
            yield sentence_key(text[gap.end() :])
