"""The least time that a job could take: its counted work at this machine's measured ceilings."""

import math
from functools import cache
from time import perf_counter
from timeit import repeat

import torch

import fcl_ext  # noqa: F401


@cache
def ceilings() -> tuple[float, float]:
    """Multiply-adds and bytes a second, in the fastest of many float32 products and long sums."""
    square, long = torch.rand(1024, 1024), torch.rand(1 << 26)
    # A process's new threads may share one core for their first second or two.
    deadline = perf_counter() + 2
    while perf_counter() < deadline:
        torch.mm(square, square)
    # torch's BLAS is far from the peak on some processors, so the project's own product runs too.
    products = (lambda: square @ square, lambda: torch.ops.fcl._row_products(square, square))
    fastest = min(min(repeat(product, number=1, repeat=40)) for product in products)
    return 1024**3 / fastest, long.nbytes / min(repeat(long.sum, number=1, repeat=10))


def describe_ceilings() -> str:
    arithmetic, bandwidth = ceilings()
    return (
        "[Floors](../../docs/performance.md#floors) are at "
        f"{arithmetic / 1e9:.0f} billion multiply-adds a second and {bandwidth / 1e9:.0f} GB/s."
    )


def _seconds(multiply_adds: float, size: float) -> float:
    arithmetic, bandwidth = ceilings()
    return max(multiply_adds / arithmetic, size / bandwidth)


def loss_floor(*shape: int) -> float:
    """Seconds for the loss and its gradient, with the products and factors that logdet takes."""
    *batch, n, d = shape
    multiply_adds = min(3 * n * d**2 + d**3, 5 * n**2 * d + n**3)
    return math.prod(batch) * _seconds(multiply_adds, 4 * 4 * n * d)


def ccpca_floor(n: int, d: int, axes: int = 40) -> float:
    """Seconds for the scatter, and for each axis one Cholesky factor and one projection."""
    rank = min(n, d)
    return _seconds(n * d * rank / 2 + axes * (rank**3 / 6 + n * rank), 2 * 4 * n * d)
