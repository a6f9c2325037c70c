"""Takes fewer of a CPU's threads while other work holds its cores.

Threads wait for each other after every operator. So one that has lost its core stops them all, and a training can be
thirty times slower than with a single thread. The load may pass, so each start of a run measures it again.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch

from ..device import Device

OWN_NUMBERS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS")  # torch reads both
CLEARLY_FASTER = 1.5
ROUND_SECONDS = 0.4  # for all the numbers of threads together
ROWS, WIDTH = 256, 128  # for each thread, so that an idle machine has work for them all


@contextmanager
def with_usable_threads(device: Device) -> Iterator[Device]:
    """Yields the device to train on. Meanwhile this process computes with as many threads as that has."""
    if device.is_gpu or device.threads == 1 or any(name in os.environ for name in OWN_NUMBERS):
        yield device
        return
    before = torch.get_num_threads()
    try:
        threads = choose_threads(device.threads, lambda count, seconds: _pace(device.threads, count, seconds))
        torch.set_num_threads(threads)
        yield replace(device, threads=threads, is_busy=threads < device.threads)
    finally:
        torch.set_num_threads(before)


def choose_threads(most: int, pace: Callable[[int, float], float]) -> int:
    """Keeps all unless fewer are clearly faster twice over. `pace` times some threads for some seconds."""
    counts = [most >> halvings for halvings in range(most.bit_length())]
    for _ in range(2):
        paces = {count: pace(count, ROUND_SECONDS / len(counts)) for count in counts}
        best = max(counts, key=paces.__getitem__)
        if paces[best] < CLEARLY_FASTER * paces[most]:
            return most
    return best


def _pace(most: int, threads: int, seconds: float) -> float:
    """Counts small layers in a second. It is a mean, since the least time would hide the waiting."""
    torch.set_num_threads(threads)
    rows, weights = torch.ones(ROWS * most, WIDTH), torch.ones(WIDTH, WIDTH)
    (rows @ weights).softmax(-1)  # starts the threads
    layers, began = 0, time.perf_counter()
    while (spent := time.perf_counter() - began) < seconds:
        (rows @ weights).softmax(-1)
        layers += 1
    return layers / spent
