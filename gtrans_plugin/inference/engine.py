"""What a `Translator` asks of the library that runs its model."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from ..text.codec import Codec

Scored = tuple[list[int], float]  # a translation's ids, with its end, and its score


class Found(NamedTuple):
    """A sentence's translations, best first."""

    translations: list[Scored]
    is_cut: bool  # whether the first reached the length limit


class Engine(Protocol):
    source: Codec
    target: Codec
    languages: tuple[str, str]
    max_source_length: int

    def search(self, sources: Sequence[list[int]], batch_size: int) -> Iterator[dict[int, Found]]:
        """Each batch's results, by their places in `sources`."""
