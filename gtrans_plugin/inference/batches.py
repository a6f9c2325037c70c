"""Batches whose memory is bounded, however long a line or wide the beam."""

from collections.abc import Iterator, Sequence

BATCH_SENTENCES, BATCH_TOKENS = 64, 4096  # on a CPU
BYTES_FOR_A_BATCH, MOST_SCALE = 2**33, 8
FULL_BATCH_BEAM = 8  # a wider beam shrinks the batch in proportion


def gpu_scale(memory: int) -> int:
    """How many of a CPU's batches a GPU with so many bytes takes at once."""
    return min(max(round(memory / BYTES_FOR_A_BATCH), 1), MOST_SCALE)


def batches_by_length(
    lengths: Sequence[int], max_tokens: int, max_sentences: int | None = None, beam: int = 1
) -> Iterator[list[int]]:
    """Places in `lengths`, shortest first. Padding counts as tokens, and one over the limit is a batch alone."""
    share = min(1, FULL_BATCH_BEAM / beam)
    tokens, sentences = share * max_tokens, share * (max_sentences or len(lengths))
    batch: list[int] = []
    for place in sorted(range(len(lengths)), key=lengths.__getitem__):
        if batch and (len(batch) + 1 > sentences or (len(batch) + 1) * lengths[place] > tokens):
            yield batch
            batch = []
        batch.append(place)
    if batch:
        yield batch
