"""What a `Translator` asks of the library that runs its model, and the search for sentences that it builds on that."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from ..text.codec import Codec
from .batches import BATCH_SENTENCES, BATCH_TOKENS, batches_by_length
from .results import Hypothesis
from .steps import Found

Scored = tuple[list[int], float]  # a translation's ids, with its end, and its score


class Engine(Protocol):
    source: Codec
    target: Codec
    languages: tuple[str, str]
    max_source_length: int
    beam: int
    batch_scale: int  # how many of a CPU's batches its device takes at once

    def length_limit(self, source_length: int) -> int:
        """The most subwords, before the end, in the translations of a batch whose longest source has this length."""

    def search(self, sources: Sequence[list[int]], batches: Sequence[list[int]]) -> Iterator[dict[int, list[Scored]]]:
        """Each batch's hypotheses, best first, by their places in `sources`. A batch's longest source is its last."""


@dataclass
class Searcher:
    """Gives each sentence the hypotheses that it would have alone, whatever batch it is in."""

    engine: Engine
    batch_size: int | None  # None suits the engine's device, as it does for `max_tokens`
    lenpen: float
    max_tokens: int | None = None

    def fits(self, text: str) -> bool:
        limit = self.engine.max_source_length
        return len(text.encode()) + 2 <= limit or len(self.engine.source.encode([text])[0]) <= limit

    def __call__(self, texts: Sequence[str]) -> Iterator[dict[int, Found]]:
        engine = self.engine
        sources = [[*ids[: engine.max_source_length - 1], end] for *ids, end in engine.source.encode(list(texts))]
        limits = [engine.length_limit(len(ids)) for ids in sources]
        batches = self._batches(sources, range(len(sources)))
        shared = {place: limits[batch[-1]] for batch in batches for place in batch}
        # A batch runs to its longest sentence's limit. One that went past its own is searched again among its like.
        again: defaultdict[int, list[int]] = defaultdict(list)
        for found in engine.search(sources, batches):
            for place in list(found):
                if limits[place] < shared[place] and any(len(ids) > limits[place] for ids, _ in found[place]):
                    again[limits[place]].append(place)
                    del found[place]
            yield self._decoded(found, limits)
        if again:
            batches = [batch for places in again.values() for batch in self._batches(sources, sorted(places))]
            yield from (self._decoded(found, limits) for found in engine.search(sources, batches))

    def _batches(self, sources: Sequence[list[int]], places: Sequence[int]) -> list[list[int]]:
        lengths = [len(sources[place]) for place in places]
        scale = self.engine.batch_scale
        limits = self.max_tokens or scale * BATCH_TOKENS, self.batch_size or scale * BATCH_SENTENCES
        batches = batches_by_length(lengths, *limits, self.engine.beam)
        return [[places[at] for at in batch] for batch in batches]

    def _decoded(self, found: dict[int, list[Scored]], limits: list[int]) -> dict[int, Found]:
        return {place: Decoded(one, self.engine.target, self.lenpen, limits[place]) for place, one in found.items()}


@dataclass
class Decoded:
    """It turns ids into text only when they are asked for, since the first hypothesis usually does."""

    hypotheses: list[Scored]
    codec: Codec
    lenpen: float
    limit: int

    def __iter__(self) -> Iterator[Hypothesis]:
        for ids, score in self.hypotheses:
            yield Hypothesis(
                self.codec.decode(ids), score, score * len(ids) ** self.lenpen, len(ids), len(ids) > self.limit
            )
