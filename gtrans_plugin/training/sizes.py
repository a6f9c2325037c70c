"""The sizes of model that a plan chooses among, and what each asks of the corpus."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from ..text.placeholders import PLACEHOLDERS
from .plan import Shape
from .survey import LEAST_WORDS, Survey
from .teacher import weight_bytes

TINY = Shape(4, 128, 256, 4, 16_000, source_fusion="lexical", counted_embeddings=True)
QUICK, SMALL = replace(TINY, decoder_layers=2, plain_layers=True), Shape(6, 256, 1024, 4, 8000)
BASE, BIG = Shape(6, 512, 2048, 8, 16_000), Shape(6, 1024, 4096, 16, 32_000)
TINY_STUDENT = replace(QUICK, decoder_layers=1, ssru_decoder=True)
LARGEST_STUDENT = 0.5  # of its teacher's size, for any but the tiny one


@dataclass(frozen=True)
class Size:
    """A model, with the pairs that it takes to fill it."""

    shape: Shape
    least_pairs: int = 0


LARGE_SIZES = (Size(SMALL, 100_000), Size(BASE, 1_000_000), Size(BIG, 10_000_000))


def usual_sizes(given: Mapping[str, float]) -> list[Size]:
    """Returns them from the smallest. `layers` counts for both sides, so it rules the shallow decoder out."""
    sizes = [Size(TINY), *LARGE_SIZES]
    return sizes if "layers" in given else [Size(QUICK), *sizes]


def student_sizes(teacher: Path) -> list[Size]:
    """Returns the smallest student, and the larger ones that this teacher allows."""
    sizes = [replace(size, shape=replace(size.shape, decoder_layers=2, ssru_decoder=True)) for size in LARGE_SIZES]
    most_weights = LARGEST_STUDENT * weight_bytes(teacher) / 4  # a student's are stored in fp32
    return [Size(TINY_STUDENT), *(size for size in sizes if size.shape.weights <= most_weights)]


def with_vocabulary(size: Shape, text: Survey) -> Shape:
    """Fits the vocabulary to the text: room for all its characters, and no more subwords than it has."""
    filled = max(subwords for subwords, words in LEAST_WORDS.items() if text.words >= words)
    wanted = max(min(size.vocab_size, filled), 2 * len(text.characters))
    available = 4 + len(PLACEHOLDERS) + len(text.characters | {" "}) + text.words
    return replace(size, vocab_size=min(wanted, available))
