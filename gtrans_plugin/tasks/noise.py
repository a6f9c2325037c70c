"""BART's five noises (Lewis et al. 2019) and a baseline's masking, on arrays of token ids."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from ..errors import InputError
from ..options import flag_name


@dataclass(frozen=True)
class Noise:
    """How much of each noise a sample gets. The defaults are the paper's mix.

    The first three are shares of its tokens, and never fall on the same token. The next two are chances.
    """

    text_infilling: float = 0.3
    token_masking: float = 0.0
    token_deletion: float = 0.0
    sentence_permutation: float = 1.0
    document_rotation: float = 0.0
    span_length: float = 3.0

    def __post_init__(self) -> None:
        for item in fields(self)[:-1]:
            if not 0 <= (value := getattr(self, item.name)) <= 1:
                raise InputError(f"{flag_name(item.name)} must be from 0 to 1, not {value}")
        if math.fsum([self.text_infilling, self.token_masking, self.token_deletion]) > 1:
            raise InputError("--text-infilling, --token-masking and --token-deletion add up to more than 1")
        if not 0.1 <= self.span_length <= 1000:
            raise InputError(f"--span-length must be from 0.1 to 1000, not {self.span_length}")

    def __call__(self, sentences: Sequence[np.ndarray], mask: int, random: np.random.Generator) -> np.ndarray:
        """Joins and noises a sample's sentences, which have no special tokens."""
        if random.random() < self.sentence_permutation:
            sentences = [sentences[index] for index in random.permutation(len(sentences))]
        tokens = np.concatenate(sentences)
        if random.random() < self.document_rotation:
            tokens = np.roll(tokens, -random.integers(len(tokens)))

        starts, lengths = self.spans(len(tokens), random)
        kept = np.ones(len(tokens), dtype=bool)
        for start, length in zip(starts, lengths, strict=True):
            kept[start : start + length] = False
        # The rates are of all tokens, and only those outside the spans can take them.
        draws = random.random(len(tokens)) * (1 - self.text_infilling)
        tokens = np.where(draws < self.token_masking, mask, tokens)
        kept &= (draws < self.token_masking) | (draws >= self.token_masking + self.token_deletion)
        return np.insert(tokens, starts, mask)[np.insert(kept, starts, True)]

    def spans(self, size: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The starts and lengths of spans that do not overlap.

        Their number is drawn before their lengths: stopping at a budget of tokens would shorten the last one.
        """
        count = int(self.text_infilling * size / self.span_length + random.random())
        ends = np.minimum(random.poisson(self.span_length, count).cumsum(), size)
        lengths = np.diff(ends, prepend=0)
        untouched_before = np.sort(random.integers(size - lengths.sum() + 1, size=count))
        return untouched_before + ends - lengths, lengths


def mask_half(tokens: np.ndarray, mask: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Masked sequence-to-sequence: the tokens with a mask for each in one span of half of them, and that span."""
    length = (len(tokens) + 1) // 2
    start = random.integers(len(tokens) - length + 1)
    masked = tokens.copy()
    masked[start : start + length] = mask
    return masked, tokens[start : start + length]
