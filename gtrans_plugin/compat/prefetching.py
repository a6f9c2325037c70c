"""The thread in which fairseq makes batches ahead of the trainer."""

import atexit
import threading
import time
from contextlib import suppress
from queue import Empty
from typing import Any

from fairseq.data.iterators import BackgroundConsumer, BufferedIterator

LONGEST_WAIT = 10  # seconds, so that a stalled disk cannot keep a finished run alive


def stop_before_exit(stock: Any, batches: BufferedIterator) -> None:
    """A run that ends within an epoch leaves it working, and if Python ends it inside torch the process aborts."""
    atexit.unregister(_stop_threads)
    atexit.register(_stop_threads)
    stock(batches)


def _stop_threads() -> None:
    deadline = time.monotonic() + LONGEST_WAIT
    for thread in threading.enumerate():
        if isinstance(thread, BackgroundConsumer):
            thread._max_len = 0
            while thread.is_alive() and time.monotonic() < deadline:
                with suppress(Empty):  # it may be waiting for room in the queue
                    thread._queue.get(timeout=0.01)
