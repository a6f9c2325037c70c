"""For each source word, the target words that it is likely to bring, by IBM model 1 (Brown et al. 1993)."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from fairseq.data import data_utils

from ..errors import InputError
from ..store.vocabulary import load_dictionary

COMMON_WORDS = 100
WORDS_FOR_EACH = 100
MOST_MEETINGS = 20_000_000  # of a source and a target token; a larger corpus is sampled evenly
ROUNDS = 3


class Shortlist(NamedTuple):
    always: np.ndarray  # the special words and the commonest
    by_source: np.ndarray  # [source vocabulary, WORDS_FOR_EACH + 1], filled with 0


def learn_shortlist(data: Path, directions: Sequence[tuple[str, str]], source: Any, target: Any) -> Shortlist:
    """Learns it from the training set of a data folder. `source` and `target` are the model's dictionaries."""
    pairs = [
        pair for one in directions for pair in _sample(data, one, (source, target), MOST_MEETINGS // len(directions))
    ]
    source_ids = np.concatenate([np.tile(one, len(other)) for one, other in pairs])
    target_ids = np.concatenate([other for _, other in pairs])
    tokens = np.repeat(np.arange(len(target_ids)), np.concatenate([np.full(len(b), len(a)) for a, b in pairs]))
    links, meetings = np.unique(source_ids * len(target) + target_ids[tokens], return_inverse=True)
    linked_source, linked_target = np.divmod(links, len(target))

    chances = np.ones(len(links))
    for _ in range(ROUNDS):
        shares = chances[meetings]
        counts = np.bincount(meetings, shares / np.bincount(tokens, shares)[tokens])
        chances = counts / np.bincount(linked_source, counts)[linked_source]

    order = np.lexsort((-chances, linked_source))
    ranks = np.arange(len(links)) - np.searchsorted(linked_source, linked_source)
    kept = ranks < WORDS_FOR_EACH
    by_source = np.zeros((len(source), WORDS_FOR_EACH + 1), np.int32)
    by_source[linked_source[kept], ranks[kept]] = linked_target[order][kept]
    by_source[:, -1] = [target.indices.get(symbol, 0) for symbol in source.symbols]  # names and numbers are copied
    commonest = np.argsort(-np.bincount(target_ids, minlength=len(target)), kind="stable")[:COMMON_WORDS]
    return Shortlist(np.union1d(np.arange(target.nspecial), commonest).astype(np.int32), by_source)


def _sample(
    data: Path, direction: tuple[str, str], dictionaries: tuple[Any, Any], meetings: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    stems = (data / f"train.{'-'.join(pair)}" for pair in (direction, direction[::-1]))
    stem = next((one for one in stems if Path(f"{one}.{direction[0]}.idx").is_file()), None)
    if stem is None:
        raise InputError(f"{data} has no training set of {' to '.join(direction)}, from which a shortlist is learnt")
    for language, dictionary in zip(direction, dictionaries, strict=True):
        symbols = load_dictionary(data, language).symbols
        if dictionary.symbols[: len(symbols)] != symbols:  # a task may have added tags
            raise InputError(f"{data} has another vocabulary than the model, so it gives no shortlist")
    sources, targets = (data_utils.load_indexed_dataset(f"{stem}.{language}") for language in direction)
    stride = 1 + int(sources.sizes.astype(np.int64) @ targets.sizes) // meetings
    return ((sources[index].numpy(), targets[index].numpy()) for index in range(0, len(sources), stride))
