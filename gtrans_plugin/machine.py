"""What this process may use of its machine. A container sees all of its host's cores, but may have a smaller share."""

import os
import re
from contextlib import suppress
from pathlib import Path

LIMITS, MEMORY = Path("/sys/fs/cgroup"), Path("/proc/meminfo")
JOB_BYTES = 2**30  # about the least that a training takes


def usable_cores() -> list[int]:
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else list(range(os.cpu_count() or 1))


def core_quota() -> int | None:
    """Returns how many cores' time a container may use, if that is limited."""
    limit = _numbers(LIMITS / "cpu.max", r"^(\d+) (\d+)")
    return max(1, limit[0] // limit[1]) if limit else None


def free_bytes() -> int | None:
    """Returns the memory that new processes may take, if the system says."""
    available = [1024 * kilobytes for kilobytes in _numbers(MEMORY, r"MemAvailable: +(\d+)")]
    return min(available + _numbers(LIMITS / "memory.max", r"^(\d+)"), default=None)


def jobs_in_memory() -> int | None:
    """Returns how many small trainings the memory holds, if the system says."""
    return None if (free := free_bytes()) is None else max(1, free // JOB_BYTES)


def _numbers(path: Path, pattern: str) -> list[int]:
    with suppress(OSError):
        if found := re.search(pattern, path.read_text()):
            return list(map(int, found.groups()))
    return []
