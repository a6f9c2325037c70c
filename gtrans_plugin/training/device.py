"""The device that a run will use, with the flags that suit it and a rough figure for its speed."""

import importlib.util
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch

from ..errors import InputError
from .flags import has_flag, value_of

HALF_PRECISIONS = ("--fp16", "--bf16", "--amp", "--memory-efficient-fp16", "--memory-efficient-bf16")
MOST_LOADER_WORKERS = 4
# oneDNN compiles a kernel for each shape of bfloat16 product, and by default keeps too few for an epoch.
CPU_KERNELS = 16_384
# By default glibc gives an update's memory back to the system, and the next update faults it in again.
KEPT_MEMORY = {"MALLOC_MMAP_THRESHOLD_": 2**25, "MALLOC_TRIM_THRESHOLD_": 2**30}

# A speed is weights times tokens trained in a second. Speeds only size the plan: the clock ends the run.
SPEED_PER_PRODUCT = 0.15  # a core's, against the multiplications that it does in a second
PROBE_SECONDS = 0.5
THREAD_GAIN, MOST_THREADS = 0.6, 8  # n threads are taken for n ** 0.6 times as fast as one
BF16_GAIN = 1.7
GPU_SPEED = 5e12
GPU_UPDATES_PER_SECOND = 20  # a small model waits for Python, not for the GPU


@cache
def core_speed() -> float:
    """From one thread's products of a layer's size, by the clock, so that a busy machine counts as a slow one."""
    tokens, matrix = torch.ones(2048, 128), torch.ones(128, 256)
    threads, products, start = torch.get_num_threads(), 0, time.monotonic()
    torch.set_num_threads(1)
    while (seconds := time.monotonic() - start) < PROBE_SECONDS or not products:
        torch.mm(tokens, matrix)
        products += len(tokens) * matrix.numel()
    torch.set_num_threads(threads)
    return SPEED_PER_PRODUCT * products / seconds


@dataclass(frozen=True)
class Device:
    is_gpu: bool
    ranks: int = 1
    threads: int = 1
    full_precision: bool = False
    cpu_has_bf16: bool = False

    @classmethod
    def find(cls, flags: Sequence[str]) -> "Device":
        """Every GPU, unless the user's flags for fairseq-train say otherwise."""
        is_gpu = torch.cuda.is_available() and not has_flag(flags, "--cpu")
        gpus = torch.cuda.device_count() if is_gpu else 0
        ranks = value_of(flags, "--distributed-world-size") or str(gpus or 1)
        if not ranks.isdecimal() or int(ranks) < 1 or 0 < gpus < int(ranks):
            raise InputError(f"--distributed-world-size cannot be {ranks} with {gpus} GPUs")
        if has_flag(flags, "--fp32") and has_flag(flags, *HALF_PRECISIONS):
            raise InputError("--fp32 and half precision exclude each other")
        has_bf16 = torch.cpu._is_avx512_bf16_supported() and not _has_tpu_library()
        return cls(is_gpu, int(ranks), torch.get_num_threads(), has_flag(flags, "--fp32"), has_bf16)

    @property
    def is_cpu_in_bf16(self) -> bool:
        return not self.is_gpu and self.cpu_has_bf16 and not self.full_precision

    def __str__(self) -> str:
        if self.is_gpu:
            return f"{self.ranks} GPU{'s' * (self.ranks > 1)}"
        return f"the CPU, {self.ranks} processes" if self.ranks > 1 else f"the CPU, threads: {self.threads}"

    def updates_per_second(self, weights: int, batch_tokens: int) -> float:
        if self.is_gpu:
            return min(GPU_UPDATES_PER_SECOND, GPU_SPEED / (weights * batch_tokens))
        threads = min(max(1, self.threads // self.ranks), MOST_THREADS)
        speed = core_speed() * threads**THREAD_GAIN * (BF16_GAIN if self.is_cpu_in_bf16 else 1)
        return speed / (weights * batch_tokens)

    def precision_flags(self, given: Sequence[str]) -> list[str]:
        if self.full_precision or has_flag(given, *HALF_PRECISIONS):
            return []
        if not self.is_gpu:
            return ["--bf16"] * self.is_cpu_in_bf16
        usable = value_of(given, "--ddp-backend") != "fully_sharded" and not _has_tpu_library()  # or fairseq refuses
        return ["--bf16" if usable and torch.cuda.is_bf16_supported(including_emulation=False) else "--fp16"]

    def flags(self) -> list[str]:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        flags = ["--distributed-world-size", str(self.ranks)]
        flags += ["--num-workers", str(min(MOST_LOADER_WORKERS, cores) if self.is_gpu else 0)]
        return flags + ["--distributed-backend", "gloo"] * (self.ranks > 1 and not self.is_gpu)

    def environment(self) -> dict[str, str]:
        wanted = {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": 1} if self.is_gpu else dict(KEPT_MEMORY)
        wanted |= {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": CPU_KERNELS} if self.is_cpu_in_bf16 else {}
        return {name: os.environ.get(name, str(value)) for name, value in wanted.items()}

    def translator_options(self) -> dict[str, Any]:
        return {"cpu": not self.is_gpu, "fp16": self.is_gpu and not self.full_precision}


def _has_tpu_library() -> bool:
    """With it, fairseq's `--bf16` means a TPU."""
    return importlib.util.find_spec("torch_xla") is not None
