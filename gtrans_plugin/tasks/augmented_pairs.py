"""One epoch's form of the training pairs.

How long each pair may become is drawn first, from the lengths alone, so that batches keep their limit and have little
padding. The pairs themselves are rewritten only as they are loaded, each from a seed of its own.
"""

import logging
from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np
import torch
from fairseq.data import LanguagePairDataset

from ..options import flag_name
from ..text.augmentation import Augmentation
from ..text.lexicon import Lexicon
from ..text.splitting import Splitter
from ..text.variations import VARIATIONS, Variation

logger = logging.getLogger(__name__)

REVERSED = "reversed"  # a batch's key for its pairs the other way round
MEASURED_PAIRS = 300
FITTING_SHARE = 0.95  # of a variation's results, which get room; the others stay as they were

Sides = list[list[int]]  # the ids of a source and its target


class Augmenter:
    """Holds what all epochs need: the vocabularies, and how much each variation lengthens this corpus's pairs."""

    def __init__(self, options: Augmentation, lexicons: Sequence[Lexicon], pairs: LanguagePairDataset) -> None:
        self.options, self.lexicons = options, lexicons
        self.splitters = [Splitter(lexicon.codec) for lexicon in lexicons] if options.subword_sampling else []
        self.variations = [VARIATIONS[name] for name in options.shares]
        count = min(len(pairs), MEASURED_PAIRS) if self.variations else 0
        sample = [stored_sides(pairs, index) for index in Random(0).sample(range(len(pairs)), count)]
        self.growths = [self._measure_growth(name, sample) for name in options.shares]

    def vary(self, sides: Sides, variation: Variation, random: Random, backwards: bool = False) -> Sides:
        """Gives the pair as it is if the vocabulary cannot spell it, before or after."""
        lexicons = self.lexicons[::-1] if backwards else self.lexicons
        codecs = [lexicon.codec for lexicon in lexicons]
        if any(codec.dictionary.unk() in ids for codec, ids in zip(codecs, sides, strict=True)):
            return sides
        text = codecs[0].decode(sides[0]), codecs[1].decode(sides[1])
        varied = [
            ids if new == old else codec.encode([new])[0]
            for codec, ids, old, new in zip(codecs, sides, text, variation(text, lexicons, random), strict=True)
        ]
        return (
            sides if any(codec.dictionary.unk() in ids for codec, ids in zip(codecs, varied, strict=True)) else varied
        )

    def _measure_growth(self, name: str, sample: list[Sides]) -> tuple[np.ndarray, np.ndarray]:
        """Gives a slope and an offset for each side: the room that a varied sentence needs, by its length."""
        random = Random(0)
        results = ((sides, self.vary(sides, VARIATIONS[name], random)) for sides in sample)
        lengths = np.array([[list(map(len, old)), list(map(len, new))] for old, new in results if new != old])
        level = logging.INFO if len(lengths) else logging.WARNING
        logger.log(level, "%s can change %d of %d sampled pairs", flag_name(name), len(lengths), len(sample))
        if not len(lengths):
            return np.ones(2), np.zeros(2)
        before, after = lengths[:, 0], lengths[:, 1]
        slopes = after.sum(axis=0) / before.sum(axis=0)
        return slopes, np.quantile(after - slopes * before, FITTING_SHARE, axis=0, method="higher")


class AugmentedPairs(LanguagePairDataset):
    """Its sizes are upper bounds. `limits` are the longest source and target that a batch may hold.

    If it `reverses`, half of the batches also hold their pairs the other way round. Batches are made ahead of the
    trainer, which alone knows whether the time for both directions is over.
    """

    def __init__(
        self,
        pairs: LanguagePairDataset,
        augmenter: Augmenter,
        seeds: Sequence[int],
        limits: Sequence[int],
        reverses: bool,
    ) -> None:
        options, random = augmenter.options, np.random.default_rng(seeds)
        self.augmenter, self.longest_reversed = augmenter, min(limits) if reverses else 0
        self.seed = int(random.integers(2**63)) << 64
        # A pair's kind is its variation's place, or the place after the last.
        bounds = np.cumsum(list(options.shares.values()))
        self.kinds = np.searchsorted(bounds, random.random(len(pairs), np.float32), side="right").astype(np.uint8)
        rates = options.subword_sampling, 0 if options.sample_source_only else options.subword_sampling
        self.splits, sizes = [], []
        for side, stored in enumerate((pairs.src_sizes, pairs.tgt_sizes)):
            room = stored.astype(np.int32)
            for kind, (slopes, offsets) in enumerate(augmenter.growths):
                chosen = np.flatnonzero(self.kinds == kind)
                room[chosen] = np.ceil(slopes[side] * stored[chosen] + offsets[side]).clip(stored[chosen])
            self.splits.append(random.binomial(np.maximum(stored - 1, 0), rates[side]).astype(np.int32))
            sizes.append(np.maximum(stored, np.minimum(room + self.splits[side], limits[side])))  # none is lost by it
        padding = {name: getattr(pairs, name) for name in ("left_pad_source", "left_pad_target", "pad_to_multiple")}
        super().__init__(pairs.src, sizes[0], pairs.src_dict, pairs.tgt, sizes[1], pairs.tgt_dict, **padding)

    def __getitem__(self, index: int) -> dict[str, Any]:
        return self._draw(int(index), backwards=False)

    def collater(self, samples: list[dict[str, Any]], pad_to_length: Any = None) -> dict[str, Any]:
        batch = super().collater(samples, pad_to_length)
        indices = [sample["id"] for sample in samples]
        fits = indices and self.sizes[indices].max() <= self.longest_reversed
        if fits and Random(self.seed + len(self) + indices[0]).random() < 0.5:
            batch[REVERSED] = super().collater([self._draw(index, backwards=True) for index in indices], pad_to_length)
        return batch

    def _draw(self, index: int, backwards: bool) -> dict[str, Any]:
        augmenter, random = self.augmenter, Random(self.seed + index)
        sides, rooms = stored_sides(self, index), self.sizes[index].tolist()
        if backwards:
            sides, rooms = sides[::-1], [max(rooms)] * 2
        if (kind := self.kinds[index]) < len(augmenter.variations):
            varied = augmenter.vary(sides, augmenter.variations[kind], random, backwards)
            if all(len(ids) <= room for ids, room in zip(varied, rooms, strict=True)):
                sides = varied
        for side, splitter in enumerate(augmenter.splitters):  # both directions imply one vocabulary
            count = min(self.splits[side][index], rooms[side] - len(sides[side]))
            sides[side] = splitter.split(sides[side], count, random)
        source, target = (torch.from_numpy(np.array(ids, dtype=np.int64)) for ids in sides)
        return {"id": index, "source": source, "target": target}


def stored_sides(pairs: LanguagePairDataset, index: int) -> Sides:
    return [pairs.src[index].tolist(), pairs.tgt[index].tolist()]
