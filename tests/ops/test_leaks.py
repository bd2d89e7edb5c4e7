"""No operator keeps memory, by the bytes in use before and after many calls."""

import ctypes
import gc
import sys
from contextlib import suppress
from functools import partial

import pytest
import torch

pytestmark = [
    pytest.mark.large,
    pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="needs glibc 2.33"),
]

WARM_UP, COUNT = 300, 500
# Half of the least leak, which is one block of 32 bytes a call.
MOST_BYTES, MOST_BLOCKS = 16 * COUNT, COUNT // 2


class MallocInfo(ctypes.Structure):
    """glibc's struct mallinfo2."""

    _fields_ = (
        ("_arenas", ctypes.c_size_t * 4),
        ("mapped_bytes", ctypes.c_size_t),
        ("_unused", ctypes.c_size_t * 2),
        ("heap_bytes", ctypes.c_size_t),
        ("_free", ctypes.c_size_t * 2),
    )


def in_use():
    gc.collect()
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = MallocInfo
    info = mallinfo2()
    return info.heap_bytes + info.mapped_bytes, sys.getallocatedblocks()


def growth(call):
    """What COUNT calls leave behind, in bytes from malloc and in Python's own blocks."""
    readings = []
    gc.freeze()  # Spares the collector a walk over all of torch's objects.
    for repeats in WARM_UP, COUNT:
        for _ in range(repeats):
            call()
        readings.append(in_use())
    (bytes_before, blocks_before), (bytes_after, blocks_after) = readings
    return bytes_after - bytes_before, blocks_after - blocks_before


def step(name, *inputs, **options):
    # New tensors each time, so that a reference which is never dropped holds on to memory.
    inputs = tuple(each.clone().requires_grad_(each.is_floating_point()) for each in inputs)
    outputs = getattr(torch.ops.fcl, name)(*inputs, **options)
    last = outputs[-1] if isinstance(outputs, tuple) else outputs
    if last.requires_grad:
        last.sum().backward()


def refused(name, *inputs, **options):
    with suppress(RuntimeError):
        step(name, *inputs, **options)
        raise AssertionError("the call should have failed")


def calls():
    z1, z2 = torch.randn(2, 8, 3, generator=torch.Generator().manual_seed(0))
    a, b, alphas = z1.T @ z1, z2.T @ z2, torch.tensor([0.0, 1.0])
    return {
        "fisher_loss": partial(step, "fisher_loss", z1, z2, objective="margin"),
        "fisher_loss, raising": partial(refused, "fisher_loss", z1, z1, reg=0.0),
        "fisher_spectrum": partial(step, "fisher_spectrum", z1, z2),
        "scatter": partial(step, "scatter", z1, z2),
        "class_scatter": partial(step, "class_scatter", z1, torch.arange(8) % 3),
        "generalized_eigh": partial(step, "generalized_eigh", a, b),
        "cpca_sweep": partial(step, "cpca_sweep", a, b, alphas),
        "ccpca": partial(step, "ccpca", z1, z2, alphas, scaling="separate"),
        "ccpca, in steps": partial(step, "ccpca", z1.half(), z2.half(), alphas),
    }


def keeps_memory(call):
    # A cache may fill once, but a leak shows every time.
    readings = (growth(call) for _ in range(3))
    return all(size > MOST_BYTES or blocks > MOST_BLOCKS for size, blocks in readings)


@pytest.mark.parametrize("name", calls())
def test_calls_leave_nothing_behind(name):
    assert not keeps_memory(calls()[name])


def test_the_least_leak_is_seen():
    assert keeps_memory(lambda: ctypes.pythonapi.PyMem_RawMalloc(ctypes.c_size_t(1)))
