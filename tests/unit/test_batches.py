"""The batches of a search follow the device, unless the user gives their size."""

from types import SimpleNamespace

import pytest

from gtrans_plugin.inference.batches import gpu_scale
from gtrans_plugin.inference.engine import Searcher


@pytest.mark.parametrize(
    ("gigabytes", "sentences", "tokens", "length", "expected"),
    [
        (4, None, None, 10, 64),
        (16, None, None, 10, 128),
        (80, None, None, 10, 512),
        (80, None, None, 128, 256),
        (80, 7, None, 10, 7),
        (4, 1000, 8000, 10, 800),
    ],
)
def test_a_batch_grows_with_the_gpus_memory_or_by_the_flags(gigabytes, sentences, tokens, length, expected):
    engine = SimpleNamespace(beam=5, batch_scale=gpu_scale(gigabytes * 2**30))
    batches = Searcher(engine, sentences, 1.0, tokens)._batches([[5] * length] * 1000, range(1000))
    assert len(batches[0]) == expected
