"""The worker processes and the thread in which fairseq makes batches ahead of the trainer."""

import os
import threading
import time
from contextlib import suppress
from functools import cache
from queue import Empty
from typing import Any
from weakref import WeakSet

from fairseq.data import FairseqDataset
from fairseq.data.iterators import BackgroundConsumer, BufferedIterator, EpochBatchIterator
from torch.utils.data.dataloader import _MultiProcessingDataLoaderIter

LONGEST_WAIT = 10  # seconds, so that a stalled disk cannot keep a finished run alive

_sources: WeakSet[Any] = WeakSet()  # what the epochs' batches are drawn from


def start_epoch(
    stock: Any,
    batches: EpochBatchIterator,
    shuffle: bool = True,
    fix_batches_to_gpus: bool = False,
    set_dataset_epoch: bool = True,
) -> Any:
    """Workers that are kept have a copy of the first epoch's dataset, so one that follows the epoch gets new ones."""
    follows_epoch = (
        getattr(type(batches.dataset), "set_epoch", FairseqDataset.set_epoch) is not FairseqDataset.set_epoch
    )
    if set_dataset_epoch and follows_epoch and batches.num_workers:
        batches.dataloader = None
    epoch = stock(batches, shuffle, fix_batches_to_gpus, set_dataset_epoch)
    _sources.add(epoch._itr)
    _stop_before_exit(os.getpid())
    return epoch


@cache
def _stop_before_exit(process: int) -> None:
    """`atexit` would be too late: by then torch can no longer tell a worker to stop, and waits 5 s for each."""

    def stop_unless_forked() -> None:
        if os.getpid() == process:
            stop_loaders()

    threading._register_atexit(stop_unless_forked)  # type: ignore[attr-defined]


def stop_loaders() -> None:
    """A run that ends within an epoch leaves the thread working, and if Python ends it inside torch it aborts."""
    deadline = time.monotonic() + LONGEST_WAIT
    for thread in threading.enumerate():
        if isinstance(thread, BackgroundConsumer):
            thread._max_len = 0
            while thread.is_alive() and time.monotonic() < deadline:
                with suppress(Empty):  # it may be waiting for room in the queue
                    thread._queue.get(timeout=0.01)
    for source in list(_sources):
        workers = source._iterable._iterator if isinstance(source, BufferedIterator) else source
        if isinstance(workers, _MultiProcessingDataLoaderIter):
            workers._shutdown_workers()
