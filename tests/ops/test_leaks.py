"""A short run of benchmarks/loss/leaks.py."""

import ctypes

import pytest

from benchmarks.loss import leaks

pytestmark = [
    pytest.mark.large,
    pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="needs glibc 2.33"),
]

COUNT = 500
# Half of the least leak, which is one block of 32 bytes a call.
MOST_BYTES, MOST_BLOCKS = 16 * COUNT, COUNT // 2


def keeps_memory(call):
    # A cache may fill once, but a leak shows every time.
    readings = (leaks.growth(call, COUNT) for _ in range(3))
    return all(size > MOST_BYTES or blocks > MOST_BLOCKS for size, blocks in readings)


@pytest.mark.parametrize("name", leaks.calls())
def test_calls_leave_nothing_behind(name):
    assert not keeps_memory(leaks.calls()[name])


def test_the_least_leak_is_seen():
    assert keeps_memory(lambda: ctypes.pythonapi.PyMem_RawMalloc(ctypes.c_size_t(1)))
