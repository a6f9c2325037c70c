"""A training that runs out of memory goes on with smaller batches, and more of them in an update."""

import ctypes
import gc
import platform
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from .flags import as_flags, value_of
from .plan import MAX_LENGTH, Schedule
from .recipe import valid_tokens

OUT_OF_MEMORY = r"out of memory|MemoryError|can't allocate memory|ALLOC_FAILED|bad_alloc"
# After this warning fairseq leaves the batch out, and would learn from the others alone.
SKIPPED_BATCH = re.compile(r"\| WARNING \| fairseq\.trainer \| OOM: ")


class OutOfMemoryError(Exception):
    pass


def processes_killed_for_memory() -> int:
    """Returns Linux's count of them. On a CPU, that is how a lack of memory usually shows."""
    with suppress(OSError):
        if found := re.search(r"^oom_kill (\d+)", Path("/proc/vmstat").read_text(), re.MULTILINE):
            return int(found[1])
    return 0


def release_unused() -> None:
    """Gives the system back what this process has freed. glibc would keep a model's worth while the training runs."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def batch_tokens(schedule: Schedule, given: Sequence[str], splits: int) -> int:
    return int(value_of(given, "--max-tokens") or schedule.max_tokens) // splits


def can_halve(schedule: Schedule, given: Sequence[str], splits: int) -> bool:
    """A batch must hold the longest pair, or fairseq would leave that out."""
    return batch_tokens(schedule, given, 2 * splits) >= MAX_LENGTH


def split_batch_flags(schedule: Schedule, given: Sequence[str], splits: int) -> list[str]:
    """Returns the flags for the same updates from `splits` times as many batches. They follow the user's own."""
    if splits == 1:
        return []
    frequencies = (value_of(given, "--update-freq") or "1").strip("[]()").split(",")
    sentences = value_of(given, "--batch-size")
    valid = int(value_of(given, "--max-tokens-valid") or valid_tokens(schedule))
    return as_flags(
        {
            "max_tokens": batch_tokens(schedule, given, splits),
            "batch_size": sentences and max(1, int(sentences) // splits),
            "update_freq": ",".join(str(splits * int(one)) for one in frequencies if one.strip()),
            "max_tokens_valid": max(valid // splits, MAX_LENGTH),
        }
    )
