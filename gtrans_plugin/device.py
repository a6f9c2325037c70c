"""The one device policy: where to compute, in which precision, and how to start `fairseq-train` there.

`gtrans train` and the benchmarks call it, and the shell recipes read it from `gtrans device`.
"""

import argparse
import importlib.util
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch

from .errors import InputError
from .machine import JOB_BYTES, free_bytes, usable_cores

HALF_PRECISIONS = ("--fp16", "--bf16", "--amp", "--memory-efficient-fp16", "--memory-efficient-bf16")
FULL_PRECISION = "--fp32"  # the package adds it to fairseq-train, which has no flag for its default
LAST_CHECKPOINT = "checkpoint_last.pt"
MOST_LOADER_WORKERS = 4
BATCH_PARTS = "GTRANS_BATCH_PARTS"  # the variable that `hooks/batch_parts.py` reads
GPU_ENVIRONMENT = {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": 1}
CPU_ENVIRONMENT = {
    # By default glibc gives an update's memory back to the system, and the next update faults it in again.
    "MALLOC_MMAP_THRESHOLD_": 2**25,
    "MALLOC_TRIM_THRESHOLD_": 2**30,
    "MALLOC_TOP_PAD_": 2**26,  # the same, for the memory of the threads that train on a batch's parts
}
# oneDNN compiles a kernel for each shape of bfloat16 product, and by default keeps too few for an epoch.
KERNELS, USUAL_KERNELS = "ONEDNN_PRIMITIVE_CACHE_CAPACITY", 1024
LEAST_KERNELS, MOST_KERNELS = 256, 16_384
KERNEL_BYTES = 2**19  # about as much as a training grows by with each


def torch_device(cpu: bool = False) -> torch.device:
    """Returns the GPU if there is one, unless `cpu` is set."""
    return torch.device("cuda" if torch.cuda.is_available() and not cpu else "cpu")


def visible_gpus() -> list[str]:
    """Returns the GPUs by the names that `CUDA_VISIBLE_DEVICES` takes."""
    count = torch.cuda.device_count() if torch_device().type == "cuda" else 0
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    return [name.strip() for name in named.split(",")][:count] if named else list(map(str, range(count)))


@cache  # so that a run's timing and its training, and the runs of an experiment, get the same
def kernels_in_memory(processes: int) -> int:
    """Counts the kernels that each of so many trainings may keep, in half of the memory that they leave."""
    if (free := free_bytes()) is None:
        return USUAL_KERNELS
    return max(LEAST_KERNELS, min((free // processes - JOB_BYTES) // 2 // KERNEL_BYTES, MOST_KERNELS))


@dataclass(frozen=True)
class Device:
    """The processors that a run uses. Its methods give the flags that suit them and that the user has left open."""

    is_gpu: bool
    ranks: int = 1
    threads: int = 1
    full_precision: bool = False
    cpu_has_bf16: bool = False
    batch_parts: int = 1  # how many parts of a batch a CPU trains on at once
    is_busy: bool = False  # other work holds some of a CPU's cores, so `threads` are fewer than torch would take

    @classmethod
    def find(cls, flags: Sequence[str] = ()) -> "Device":
        """Takes every GPU, unless the user's flags for a fairseq command say otherwise."""
        asked = _parse(flags)
        is_gpu = torch_device(asked.cpu).type == "cuda"
        gpus = torch.cuda.device_count() if is_gpu else 0
        ranks = asked.distributed_world_size or str(gpus or 1)
        if not ranks.isdecimal() or int(ranks) < 1 or 0 < gpus < int(ranks):
            raise InputError(f"--distributed-world-size cannot be {ranks} with {gpus} GPUs")
        if asked.fp32 and asked.half:
            raise InputError(f"{FULL_PRECISION} and {asked.half} exclude each other")
        has_bf16 = torch.cpu._is_avx512_bf16_supported() and not _has_tpu_library()
        return cls(is_gpu, int(ranks), torch.get_num_threads(), asked.fp32, has_bf16)

    def __str__(self) -> str:
        if self.is_gpu:
            return f"{self.ranks} GPUs" if self.ranks > 1 else "1 GPU"
        if self.ranks > 1:
            return f"the CPU, in {self.ranks} processes"
        threads = f"{self.threads} threads" if self.threads > 1 else "1 thread"
        return f"the CPU, with {threads}" + (", since its cores are busy" if self.is_busy else "")

    @property
    def threads_of_a_rank(self) -> int:
        """torchrun gives each of its processes one thread, unless the user has set their number."""
        return self.threads if self.ranks == 1 or "OMP_NUM_THREADS" in os.environ else 1

    @property
    def decodes_in_fp16(self) -> bool:
        """Half precision in decoding is fp16 on every card, since fairseq-generate casts to nothing else."""
        return self.is_gpu and not self.full_precision

    def environment(self, jobs: int = 1) -> dict[str, str]:
        """Returns the variables for one of so many trainings at once. One that is already set keeps its value."""
        wanted = GPU_ENVIRONMENT if self.is_gpu else CPU_ENVIRONMENT | {KERNELS: kernels_in_memory(jobs * self.ranks)}
        if self.batch_parts > 1 and not self.is_gpu:
            wanted = wanted | {BATCH_PARTS: self.batch_parts}
        if self.is_busy and self.ranks == 1:
            wanted = wanted | {"OMP_NUM_THREADS": self.threads}
        return {name: os.environ.get(name, str(value)) for name, value in wanted.items()}

    def launcher(self, fairseq_train: str = "fairseq-train", torchrun: str = "torchrun") -> list[str]:
        """Returns the words that start one process for each rank."""
        if self.ranks == 1:
            return [fairseq_train]
        return [torchrun, "--standalone", "--nproc-per-node", str(self.ranks), "--no-python", fairseq_train]

    def training_flags(self, given: Sequence[str]) -> list[str]:
        """Returns the flags to put before `given`, which must include any `--save-dir`.

        A run that resumes gets no precision and no GRU cell, because it takes its settings from its checkpoint.
        """
        asked = _parse(given)
        flags = ["--distributed-world-size", str(self.ranks)]
        flags += ["--num-workers", str(min(MOST_LOADER_WORKERS, len(usable_cores())) if self.is_gpu else 0)]
        if self.ranks > 1 and not self.is_gpu:
            flags += ["--distributed-backend", "gloo"]
        has_begun = _has_checkpoint(asked)
        if not (self.full_precision or asked.half or (has_begun and not asked.reset_optimizer)):
            flags += self._half_precision(asked.ddp_backend)
        is_new_gru = asked.arch.startswith("gru_encdec") and not (has_begun or asked.finetune_from_model)
        if self.is_gpu and is_new_gru and not asked.gru_cell:
            flags += ["--gru-cell", "torch"]  # cuDNN has a kernel for this cell alone
        return flags

    def decoding_flags(self) -> list[str]:
        """Returns the flags for `fairseq-generate` or `gtrans translate`."""
        if self.is_gpu:
            return ["--fp16"] if self.decodes_in_fp16 else []
        return ["--cpu"] if torch.cuda.is_available() else []

    def _half_precision(self, ddp_backend: str | None) -> list[str]:
        if not self.is_gpu:
            return ["--bf16"] if self.cpu_has_bf16 else []
        fairseq_allows_bf16 = ddp_backend != "fully_sharded" and not _has_tpu_library()
        has_bf16 = fairseq_allows_bf16 and torch.cuda.is_bf16_supported(including_emulation=False)
        return ["--bf16" if has_bf16 else "--fp16"]


def _parse(flags: Sequence[str]) -> argparse.Namespace:
    """Reads the flags that the policy depends on, and passes over all others."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for name in HALF_PRECISIONS:
        parser.add_argument(name, dest="half", action="store_const", const=name)
    parser.add_argument("--cpu", "--int8", "--tpu", action="store_true")
    for name in (FULL_PRECISION, "--reset-optimizer"):
        parser.add_argument(name, action="store_true")
    for name in ("--distributed-world-size", "--ddp-backend", "--gru-cell", "--continue-once", "--finetune-from-model"):
        parser.add_argument(name)
    parser.add_argument("--arch", "-a", default="")
    parser.add_argument("--save-dir", default="checkpoints")
    parser.add_argument("--restore-file", default=LAST_CHECKPOINT)
    parser.add_argument("--checkpoint-suffix", default="")
    try:
        return parser.parse_known_args(flags)[0]
    except argparse.ArgumentError as error:
        raise InputError(str(error)) from None


def _has_checkpoint(asked: argparse.Namespace) -> bool:
    """Tells whether fairseq-train will find a checkpoint to go on from."""
    if asked.restore_file != LAST_CHECKPOINT:
        return Path(asked.restore_file).is_file()
    last = Path(asked.save_dir, f"checkpoint_last{asked.checkpoint_suffix}.pt")
    return last.is_file() or bool(asked.continue_once)


def _has_tpu_library() -> bool:
    """Where torch_xla is installed, fairseq takes `--bf16` to mean a TPU."""
    return importlib.util.find_spec("torch_xla") is not None
