"""Resident memory on Linux, which unlike torch's own counters sees native workspaces."""

import re
from collections.abc import Callable
from pathlib import Path


def _status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())[0])


def peak_growth(call: Callable[[], object]) -> int:
    """The most bytes that the process holds during the call, beyond what it held before."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = _status_bytes("VmRSS")
    result = call()
    peak = _status_bytes("VmHWM")
    del result
    return peak - before
