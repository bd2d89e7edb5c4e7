"""Peak memory of the Fisher loss and of CCPCA fits, also at ten times the size. Needs glibc.

It reads the resident size, which unlike torch's own counters includes native workspaces.
"""

import argparse
import os
import re
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from fcl_ext.contrast._memory import fit_bytes

from benchmarks.contrast.scale import CLUSTERS, problems
from benchmarks.loss import fisher_forms
from benchmarks.loss.embeddings import random_views
from benchmarks.loss.fisher import SHAPES, compiled_rival, steps_for
from benchmarks.loss.fisher_scale import OPTIONS, TENFOLD
from benchmarks.timing import RESULTS, machine, markdown_table, shape_name
from fcl_ext import CCPCA

# Makes malloc return each block of a page or more at once, so that none is reused unseen.
UNPOOLED = {"MALLOC_MMAP_THRESHOLD_": "4096", "MALLOC_TRIM_THRESHOLD_": "0"}


def status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())[0])


def peak_megabytes(call: Callable[[], object]) -> str:
    """The most that the process holds during the call, beyond what it held before."""

    def measure() -> int:
        Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
        before = status_bytes("VmRSS")
        _result = call()
        return status_bytes("VmHWM") - before

    # A new thread starts with no workspace kept from earlier calls.
    with ThreadPoolExecutor(1) as thread:
        return f"{thread.submit(measure).result() / 1e6:,.1f}"


def loss_table() -> str:
    rows = []
    for shape in dict.fromkeys([*SHAPES, *(shape for shapes in TENFOLD for shape in shapes)]):
        steps = steps_for(random_views(*shape), compiled_rival(), **OPTIONS)
        if shape not in SHAPES:
            steps["compiled"] = None
        for step in filter(None, steps.values()):
            step()  # The first call compiles, and loads libraries.
        rows.append(
            [shape_name(*shape), *(peak_megabytes(step) if step else "" for step in steps.values())]
        )
    for case in fisher_forms.NATIVE:
        steps = fisher_forms.steps_for(case)
        for step in steps.values():
            step()
        rows.append([case, *map(peak_megabytes, steps.values()), ""])
    return markdown_table(["shape", "fcl-ext", "eager", "compiled"], rows)


def fit_table(data_root: Path) -> str:
    CCPCA().fit(np.eye(CLUSTERS), np.arange(CLUSTERS))  # Loads libraries.
    rows = []
    for name, x, y in problems(data_root):
        estimate = fit_bytes(*x.shape, CLUSTERS, itemsize=4 if x.dtype == np.float32 else 8)
        sizes = (f"{size / 1e6:,.0f}" for size in (x.nbytes, estimate))
        rows.append(
            [shape_name(*x.shape), name, peak_megabytes(partial(CCPCA().fit, x, y)), *sizes]
        )
    return markdown_table(["shape", "data", "peak", "input", "estimate"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_root", type=Path, help="where MNIST is, or is downloaded to")
    data_root = parser.parse_args().data_root
    if any(os.environ.get(name) != value for name, value in UNPOOLED.items()):
        os.execve(sys.executable, sys.orig_argv, {**os.environ, **UNPOOLED})
    (RESULTS / "memory.md").write_text(
        f"# Peak memory\n\n`python -m benchmarks.memory DATA_ROOT`; {machine()}.\n"
        "Megabytes beyond the inputs, with workspaces and results.\n\n"
        "## The Fisher loss\n\nForward and backward in float32: two views with `margin=1`, "
        "and many views and labels with the defaults.\n\n"
        f"{loss_table()}\n## Whole CCPCA fits\n\n"
        "Ten clusters and 40 values of α. The estimate is the one by which `fcl contrast` refuses "
        f"a job.\n\n{fit_table(data_root)}"
    )


if __name__ == "__main__":
    main()
