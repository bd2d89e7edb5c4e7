"""Refusal of jobs that would not fit in memory, before they start."""

from pathlib import Path

import psutil

# A container's limit is not in the machine's figures, and passing it kills the process.
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_bytes() -> int:
    limits = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.exists()]
    in_use = psutil.Process().memory_info().rss
    rooms = [int(limit) - in_use for limit in limits if limit.isdigit()]
    return max(0, min([psutil.virtual_memory().available, *rooms]))


def require_memory(needed: int, job: str, advice: str) -> None:
    available = available_bytes()
    if needed > available:
        raise ValueError(
            f"{job} needs about {_size(needed)} of memory, and {_size(available)} is free; {advice}"
        )


def _size(count: int) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.1f} MiB"
