"""How long a translation may be, and how wide a beam."""

from typing import TYPE_CHECKING, Any

from ..errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

DEFAULT_LIMIT = (0, 200)  # fairseq's --max-len-a and --max-len-b
GROWTH = 2.0  # our default --max-len-a, so that no long sentence stops at fairseq's limit
FREE_TOKENS = 1  # the earlier stop scores a live beam as if its end came next, at no cost
MAX_BEAM = 10_000
MOST_SHARED_BEAMS = 32  # in our searches beams share one history, whose cost grows with their square


def check_beam(beam: int) -> None:
    if not 1 <= beam <= MAX_BEAM:
        raise InputError(f"--beam must be from 1 to {MAX_BEAM:,}, not {beam}")


def length_limit(generator: Any, source: "Tensor") -> int:
    """The most tokens, before the end of sentence, that a fairseq generator allows for `source` [batch, length]."""
    return min(int(generator.max_len_a * source.size(1) + generator.max_len_b), generator.max_len - 1)


def limit_terms(a: float | None, b: int | None) -> tuple[float, int]:
    """`--max-len-a` and `--max-len-b` with their defaults. A b below the default is a fixed limit."""
    b = DEFAULT_LIMIT[1] if b is None else b
    if a is None:
        a = GROWTH if b >= DEFAULT_LIMIT[1] else DEFAULT_LIMIT[0]
    return a, b
