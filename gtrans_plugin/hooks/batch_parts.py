"""`GTRANS_BATCH_PARTS=N`: a CPU trains on N parts of each batch at once, each with its share of the threads.

Threads that share one small operator wait for each other, and all but one wait while Python runs. Threads with a part
each do neither. The gradient is the whole batch's, but dropout no longer follows from the seed alone.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import torch
from fairseq import utils
from fairseq.tasks import FairseqTask

from ..device import BATCH_PARTS
from ..errors import InputError

PAIR_KEYS = {
    "id",
    "nsentences",
    "ntokens",
    "net_input",
    "target",
}  # each tensor of such a batch has a row for each pair


def train_in_parts(
    stock: Any, task: FairseqTask, sample: Any, model: Any, criterion: Any, optimizer: Any, *args: Any, **kwargs: Any
) -> Any:
    """The first update is whole, since a model may learn its scales from it, as Admin does."""
    asked, threads = os.environ.get(BATCH_PARTS, "1"), torch.get_num_threads()
    if not asked.isdecimal() or int(asked) < 1:
        raise InputError(f"{BATCH_PARTS} must be a whole number of at least 1, not {asked!r}")
    count = min(int(asked), threads)
    is_first = not (args[0] if args else kwargs["update_num"])
    if count == 1 or not _can_split(sample, criterion):
        return stock(task, sample, model, criterion, optimizer, *args, **kwargs)

    def train(part: dict[str, Any]) -> Any:
        return stock(task, part, model, criterion, optimizer, *args, **kwargs)

    pool = _pool(count, threads // count)
    if is_first:  # in a part's thread, since `--compile` would compile again for another number of threads
        return pool.submit(train, sample).result()
    parts = split_batch(sample, count, task.target_dictionary.pad())
    losses, sizes, logs = zip(*pool.map(train, parts), strict=True)
    return sum(losses), sum(sizes), {name: sum(log[name] for log in logs) for name in logs[0]}


def split_batch(sample: dict[str, Any], count: int, pad: int) -> list[dict[str, Any]]:
    """Deals a batch's pairs out in turn, so that the parts take equally long."""
    parts = []
    for first in range(min(count, sample["nsentences"])):
        part = utils.apply_to_sample(lambda rows, first=first: rows[first::count].contiguous(), sample)
        parts.append(part | {"nsentences": len(part["target"]), "ntokens": int((part["target"] != pad).sum())})
    return parts


def _can_split(sample: Any, criterion: Any) -> bool:
    """Ranks exchange their gradients after each backward pass, so they must take only one."""
    is_pairs = sample.keys() == PAIR_KEYS and sample["target"].is_cpu
    return is_pairs and criterion.logging_outputs_can_be_summed() and not torch.distributed.is_initialized()


@cache
def _pool(count: int, threads: int) -> ThreadPoolExecutor:
    def take_threads() -> None:
        torch.get_num_threads()  # a thread's first call would set its number again
        torch.set_num_threads(threads)

    return ThreadPoolExecutor(count, initializer=take_threads)
