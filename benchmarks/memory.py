"""Peak memory by the resident size, which includes native workspaces. Needs Linux with glibc."""

import os
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, TypeVar
from unittest.mock import patch

Result = TypeVar("Result")

# Makes malloc return each block of a page or more at once, so that none is reused unseen.
_UNPOOLED = {"MALLOC_MMAP_THRESHOLD_": "4096", "MALLOC_TRIM_THRESHOLD_": "0"}


def status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())[0])


def peak_megabytes(call: Callable[[], object]) -> str:
    """The most that the process holds during the call, beyond what it held before."""

    def measure() -> int:
        Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
        before = status_bytes("VmRSS")
        _result = call()
        return status_bytes("VmHWM") - before

    call()  # The first call loads libraries.
    # A new thread starts with no workspace kept from earlier calls.
    with ThreadPoolExecutor(1) as thread:
        return f"{float(f'{thread.submit(measure).result() / 1e6:.2g}'):,g}"


def unpooled(function: Callable[..., Result], *arguments: Any) -> Result:
    """Calls a function that measures memory in a process of its own, which is too slow to time."""
    with patch.dict(os.environ, _UNPOOLED), ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()
