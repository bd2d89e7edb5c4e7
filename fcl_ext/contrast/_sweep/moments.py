"""The count, mean and scatter of a set of rows, and how those of several sets combine."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Moments(NamedTuple):
    """In float64. The scatter of a column that is constant in the group is exactly zero."""

    rows: int
    mean: NDArray  # [d]
    scatter: NDArray  # [d, d]: the sum of the centred rows' outer products; or [d], its diagonal

    @property
    def variance(self) -> NDArray:
        """[d]: each column's, divided by the number of rows."""
        squares = self.scatter.diagonal() if self.scatter.ndim == 2 else self.scatter
        return squares / max(self.rows, 1)


def merge(first: Moments, second: Moments) -> Moments:
    """The moments of both sets of rows together (Chan, Golub and LeVeque)."""
    if first.rows == 0 or second.rows == 0:
        return first if first.rows else second
    rows, step = first.rows + second.rows, second.mean - first.mean
    scatter = np.outer(step, step) if first.scatter.ndim == 2 else step * step
    scatter *= first.rows * second.rows / rows
    scatter += first.scatter
    scatter += second.scatter
    return Moments(rows, first.mean + step * (second.rows / rows), scatter)


def leave_each_out(groups: Sequence[Moments], others: Moments) -> Iterator[Moments]:
    """For each group in turn, the moments of ``others`` and the remaining groups.

    Halving takes g log g merges; subtracting a group from the whole would cancel digits.
    """
    if len(groups) == 1:
        yield others
        return
    left, right = groups[: len(groups) // 2], groups[len(groups) // 2 :]
    yield from leave_each_out(left, reduce(merge, right, others))
    yield from leave_each_out(right, reduce(merge, left, others))


def check_finite(squares: NDArray) -> None:
    """Takes sums of squares, [groups, d], in which any NaN or infinity of the rows shows."""
    columns = np.flatnonzero(~np.isfinite(squares).all(axis=0))
    if columns.size:
        raise ValueError(
            f"column {columns[0]} (counting from 0) holds NaN, infinity or values too large to "
            "square; fill or drop them first"
        )
