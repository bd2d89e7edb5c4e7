"""The driver of ccPCA, for ``fcl::ccpca`` and ``CCPCA`` alike. All clusters share each pass.

A table that is small enough goes through csrc/cpu/contrast/ccpca.cpp in one call. Any other goes
through the same kernels in steps.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from fcl_ext._common.ranks import ALONE, Ranks
from fcl_ext._sweep import products
from fcl_ext._sweep.columns import SCALINGS, Columns
from fcl_ext._sweep.covariances import contrast_clusters, spans_rows
from fcl_ext._sweep.overlap import Axes, measure
from fcl_ext._sweep.pencil import Pencil
from fcl_ext._sweep.row_pencil import AnyPencil, RowPencil, sweep_together
from fcl_ext._sweep.rows import Table

# One native call cannot be interrupted, and may copy the table. So it takes only jobs of at most
# this many multiply-adds, and entries of the table, its covariances or its histograms.
_MOST_FUSED_WORK = 1e11
_MOST_FUSED_ENTRIES = 1 << 24


class ClusterSweep(NamedTuple):
    columns: Columns
    counts: NDArray  # [c]
    offsets: NDArray  # [c, d]: the clusters' standardised means
    pencils: list[AnyPencil]
    values: NDArray  # [c, q]
    components: NDArray  # [c, q, d]
    overlap: NDArray  # [c, q]
    variance: NDArray  # [c, q]
    best: NDArray  # [c]


def check_gamma(gamma: float) -> None:
    if not 0 <= gamma < math.inf:
        raise ValueError(f"gamma must be finite and at least 0, but got {gamma}")


def toward_clusters(
    pencils: Sequence[AnyPencil],
    offsets: NDArray,
    alphas: NDArray,
    ranks: Ranks = ALONE,
    on_finish: Callable[[int], object] = lambda count: None,
) -> tuple[NDArray, NDArray]:
    """Top eigenvalues [c, q] and loadings [c, q, d] at ``alphas``, [c, q], signed to put each
    cluster on the high side."""
    values = np.zeros(alphas.shape, pencils[0].dtype)
    loadings = np.zeros((*alphas.shape, offsets.shape[1]), values.dtype)
    if unformed := [each for each in pencils if isinstance(each, RowPencil)]:
        for at, found in enumerate(sweep_together(unformed, alphas, 1, on_finish)):
            values[at], loadings[at] = (each[:, 0] for each in found)
    else:
        for at in range(ranks.own, len(pencils), ranks.size):
            values[at], loadings[at] = (each[:, 0] for each in pencils[at].sweep(alphas[at], 1))
            on_finish(at + 1)
        ranks.reduce(values)
        ranks.reduce(loadings)
    loadings[np.einsum("cqd,cd->cq", loadings, offsets) < 0] *= -1
    loadings += 0  # This clears the sign of a constant column's zero.
    return values, loadings


def fits_one_call(rows: int, d: int, clusters: int, alphas: int, scaling: str) -> bool:
    axes = clusters * alphas
    return (
        not spans_rows(rows, d, scaling)
        and max(rows * max(d, 16), clusters * d * d, axes * rows ** (5 / 6)) <= _MOST_FUSED_ENTRIES
        and rows * (d + 32) * (d + 2 * axes) + axes * d * d * d <= _MOST_FUSED_WORK
    )


def sweep_clusters(
    table: Table,
    alphas: NDArray,
    gamma: float,
    scaling: str,
    progress: Callable[[float], object] | None = None,
) -> ClusterSweep:
    """The table's last group is noise: part of every rest, and no cluster."""
    progress = progress or (lambda fraction: None)
    progress(0.5 / (table.groups + 1))
    at_hand = table.is_one_chunk and products.is_native(table.device)
    if at_hand and fits_one_call(
        table.rows, table.features, table.groups - 1, len(alphas), scaling
    ):
        found = _in_one_call(table, alphas, gamma, scaling)
    else:
        found = _in_steps(table, alphas, gamma, scaling, progress)
    progress(1.0)
    return found


def _in_one_call(table: Table, alphas: NDArray, gamma: float, scaling: str) -> ClusterSweep:
    rows, groups = (
        parts[0] if len(parts) == 1 else torch.cat(parts)
        for parts in zip(*table.chunks(), strict=True)
    )
    results = torch.ops.fcl._ccpca_of_groups(
        rows, groups, table.groups - 1, torch.from_numpy(alphas), gamma, SCALINGS.index(scaling)
    )
    best, overlap, variance, components, values, *kept = (each.numpy() for each in results)
    counts, means, mean, column_variance, lower = kept
    columns = Columns.of(mean, column_variance, scaling, table)
    whole, *rests = lower + np.tril(lower, -1).swapaxes(1, 2)
    pencils: list[AnyPencil] = [Pencil(whole, rest, columns.varies) for rest in rests]
    offsets = (means[:-1] - mean) / columns.scale
    return ClusterSweep(
        columns, counts[:-1], offsets, pencils, values, components, overlap, variance, best
    )


def _in_steps(
    table: Table, alphas: NDArray, gamma: float, scaling: str, progress: Callable[[float], object]
) -> ClusterSweep:
    columns, counts, means, lazy_pencils = contrast_clusters(table, scaling)
    offsets = (means - columns.mean) / columns.scale
    dtype = table.numpy_type
    pencils = list(lazy_pencils)
    progress(1 / (2 + len(counts)))
    values, components = toward_clusters(
        pencils,
        offsets,
        np.tile(alphas, (len(counts), 1)),
        table.ranks,
        lambda done: progress((1 + done) / (2 + len(counts))),
    )

    origin = columns.mean.astype(dtype)
    weights = np.divide(components, columns.scale, out=np.empty_like(components))
    owners = np.repeat(np.arange(len(counts)), len(alphas))
    terms = np.einsum("cqd,cqd,d->cq", weights, weights, columns.variance, dtype=np.float64)
    overlap, variance = measure(
        table,
        Axes(origin, weights.reshape(len(owners), -1), owners),
        counts[owners],
        np.einsum("cqd,d->cq", weights, columns.mean - origin).ravel(),
        np.einsum("cqd,cd->cq", weights, means - origin).ravel(),
        terms.ravel(),
    )
    overlap, variance = overlap.reshape(values.shape), variance.reshape(values.shape)
    has_spread, variance = ~np.isnan(variance), np.nan_to_num(variance).astype(dtype)

    eligible = has_spread & (variance >= gamma * variance[:, :1].astype(np.float64))
    eligible[:, 0] = True
    best = np.where(eligible, overlap, table.rows).argmin(axis=1)
    return ClusterSweep(
        columns, counts, offsets, pencils, values, components, overlap, variance, best
    )
