"""Does an operator keep memory? Bytes in use before and after many calls. Needs glibc 2.33."""

import argparse
import ctypes
import gc
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import torch
from torch import Tensor

from benchmarks.timing import RESULTS, machine, markdown_table

WARM_UP = 300


class _MallocInfo(ctypes.Structure):
    """glibc's struct mallinfo2."""

    _fields_ = (
        ("_arenas", ctypes.c_size_t * 4),
        ("mapped_bytes", ctypes.c_size_t),
        ("_unused", ctypes.c_size_t * 2),
        ("heap_bytes", ctypes.c_size_t),
        ("_free", ctypes.c_size_t * 2),
    )


def _in_use() -> tuple[int, int]:
    gc.collect()
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = _MallocInfo
    info = mallinfo2()
    return info.heap_bytes + info.mapped_bytes, sys.getallocatedblocks()


def growth(call: Callable[[], object], count: int) -> tuple[int, int]:
    """What ``count`` calls leave behind, in bytes from malloc and in Python's own blocks."""
    readings = []
    gc.freeze()  # Spares the collector a walk over all of torch's objects.
    for repeats in WARM_UP, count:
        for _ in range(repeats):
            call()
        readings.append(_in_use())
    gc.unfreeze()
    (bytes_before, blocks_before), (bytes_after, blocks_after) = readings
    return bytes_after - bytes_before, blocks_after - blocks_before


def _step(name: str, *inputs: Tensor, **options: object) -> None:
    # New tensors each time, so that a reference which is never dropped holds on to memory.
    inputs = tuple(each.clone().requires_grad_(each.is_floating_point()) for each in inputs)
    outputs = getattr(torch.ops.fcl, name)(*inputs, **options)
    last = outputs[-1] if isinstance(outputs, tuple) else outputs
    if last.requires_grad:
        last.sum().backward()


def _refused(name: str, *inputs: Tensor, **options: object) -> None:
    with suppress(RuntimeError):
        _step(name, *inputs, **options)
        raise AssertionError("the call should have failed")


def calls() -> dict[str, Callable[[], None]]:
    z1, z2 = torch.randn(2, 8, 3, generator=torch.Generator().manual_seed(0))
    a, b, alphas = z1.T @ z1, z2.T @ z2, torch.tensor([0.0, 1.0])
    return {
        "fisher_loss": partial(_step, "fisher_loss", z1, z2, objective="margin"),
        "fisher_loss, raising": partial(_refused, "fisher_loss", z1, z1, reg=0.0),
        "fisher_spectrum": partial(_step, "fisher_spectrum", z1, z2),
        "scatter": partial(_step, "scatter", z1, z2),
        "class_scatter": partial(_step, "class_scatter", z1, torch.arange(8) % 3),
        "generalized_eigh": partial(_step, "generalized_eigh", a, b),
        "cpca_sweep": partial(_step, "cpca_sweep", a, b, alphas),
        "ccpca": partial(_step, "ccpca", z1, z2, alphas, scaling="separate"),
        "ccpca, in steps": partial(_step, "ccpca", z1.half(), z2.half(), alphas),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=100_000)
    count = parser.parse_args().calls
    rows = []
    for name, call in calls().items():
        rows.append([name, *(f"{each:,}" for each in growth(call, count))])
        print(*rows[-1], flush=True)
    (RESULTS / "leaks.md").write_text(
        f"# Memory left after {count:,} calls\n\n`python -m benchmarks.loss.leaks`; {machine()}.\n"
        "Each call takes new tensors, and runs its backward if it has one. The least possible "
        "leak,\none block a call, would show as "
        f"{32 * count:,} bytes or {count:,} blocks.\n\n"
        + markdown_table(["operator", "malloc's bytes", "Python's blocks"], rows)
    )


if __name__ == "__main__":
    main()
