"""How long a translation may be."""

from typing import Any

from torch import Tensor

DEFAULT_LIMIT = (0, 200)  # fairseq's --max-len-a and --max-len-b


def length_limit(generator: Any, source: Tensor) -> int:
    """The most tokens, before the end of sentence, that a fairseq generator allows for `source` [batch, length]."""
    return min(int(generator.max_len_a * source.size(1) + generator.max_len_b), generator.max_len - 1)
