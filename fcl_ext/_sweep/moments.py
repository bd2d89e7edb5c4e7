"""Counts, means and scatter matrices of groups of rows, summed chunk by chunk."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, from_numpy

from fcl_ext._common.ranks import Ranks
from fcl_ext._sweep import products
from fcl_ext._sweep.rows import Table


class Moments(NamedTuple):
    """In float64. The scatter of a column that is constant in the group is exactly zero."""

    rows: int
    mean: NDArray  # [d]
    scatter: NDArray  # [d, d]: the sum of the centred rows' outer products; or [d], its diagonal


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


def group_moments(table: Table) -> list[Moments]:
    """Each group's moments, in one pass over the table."""
    counts = np.zeros(table.groups, np.int64)
    means = np.zeros((table.groups, table.features))
    scatters = np.zeros((table.groups, table.features, table.features))
    add = torch.ops.fcl._add_moments if products.is_native(table.device) else _add_on_device
    with table.ranks.failing_together():
        for rows, groups in table.chunks():
            add(rows, groups, from_numpy(counts), from_numpy(means), from_numpy(scatters))
    if table.ranks.size > 1:
        counts, means = _merge_ranks(table.ranks, counts, means, scatters)
    check_finite(scatters.diagonal(axis1=1, axis2=2))
    return [Moments(*each) for each in zip(counts.tolist(), means, scatters, strict=True)]


def check_finite(squares: NDArray) -> None:
    """Takes sums of squares, [groups, d], in which any NaN or infinity of the rows shows."""
    columns = np.flatnonzero(~np.isfinite(squares).all(axis=0))
    if columns.size:
        raise ValueError(
            f"column {columns[0]} (counting from 0) holds NaN, infinity or values too large to "
            "square; fill or drop them first"
        )


@np.errstate(invalid="ignore", over="ignore")
def _merge_ranks(
    ranks: Ranks, counts: NDArray, means: NDArray, scatters: NDArray
) -> tuple[NDArray, NDArray]:
    """Returns all ranks' counts and means, and sums the scatters about those means in place."""
    all_counts, all_means = np.zeros_like(counts), np.zeros_like(means)
    for their_counts, their_means in ranks.gather((counts, means)):
        all_counts += their_counts
        # A running mean, unlike a sum, keeps a constant column's value exactly.
        all_means += (their_means - all_means) * (their_counts / all_counts.clip(1))[:, None]
    for count, step, scatter in zip(counts, means - all_means, scatters, strict=True):
        if count:
            scatter += count * np.outer(step, step)
        ranks.reduce(scatter)
    return all_counts, all_means


def _add_on_device(
    rows: Tensor, groups: Tensor, counts: Tensor, means: Tensor, scatters: Tensor
) -> None:
    for group in groups.unique().tolist():
        members = rows[(groups == group).to(rows.device)]
        # Measured from a member, a constant column is exactly zero.
        origin = members[0]
        members = members - origin
        shift = members.mean(dim=0)
        members -= shift
        total = merge(
            Moments(int(counts[group]), means[group].numpy(), scatters[group].numpy()),
            Moments(
                len(members),
                origin.cpu().double().numpy() + shift.cpu().numpy(),
                products.device_product(members.T, members.T).cpu().double().numpy(),
            ),
        )
        counts[group] = total.rows
        means[group], scatters[group] = from_numpy(total.mean), from_numpy(total.scatter)
