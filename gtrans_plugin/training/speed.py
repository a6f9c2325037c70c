"""Estimates how fast a device trains. The estimate only sizes the plan, because the clock ends the run.

A speed is the number of weights times the number of tokens that are trained in a second.
"""

import time
from functools import cache

import torch

from ..device import Device

SPEED_PER_PRODUCT = 0.15  # a core's speed, divided by the multiplications that it does in a second
PROBE_SECONDS = 0.5
THREAD_GAIN, MOST_THREADS = 0.6, 8  # n threads are taken for n ** 0.6 times as fast as one
BF16_GAIN = 1.7
GPU_SPEED = 5e12
GPU_UPDATES_PER_SECOND = 20  # a small model waits for Python, not for the GPU


@cache
def core_speed() -> float:
    """Times one thread's products of a layer's size by the clock, so that a busy machine counts as a slow one."""
    tokens, matrix = torch.ones(2048, 128), torch.ones(128, 256)
    threads, products, start = torch.get_num_threads(), 0, time.monotonic()
    torch.set_num_threads(1)
    while (seconds := time.monotonic() - start) < PROBE_SECONDS or not products:
        torch.mm(tokens, matrix)
        products += len(tokens) * matrix.numel()
    torch.set_num_threads(threads)
    return SPEED_PER_PRODUCT * products / seconds


def updates_per_second(device: Device, weights: int, batch_tokens: int) -> float:
    if device.is_gpu:
        return min(GPU_UPDATES_PER_SECOND, GPU_SPEED / (weights * batch_tokens))
    threads = min(max(1, device.threads // device.ranks), MOST_THREADS)
    speed = core_speed() * threads**THREAD_GAIN * (BF16_GAIN if device.is_cpu_in_bf16 else 1)
    return speed / (weights * batch_tokens)
