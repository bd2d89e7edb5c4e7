"""ccPCA for all the clusters of a table at once, in steps that share each pass over the rows.

csrc/cpu/contrast/ccpca.cpp chains the same kernels for one cluster in a single call.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fcl_ext._sweep.covariances import Columns, contrast_clusters
from fcl_ext._sweep.overlap import Axes, measure
from fcl_ext._sweep.pencil import Pencil
from fcl_ext._sweep.rows import Table


class ClusterSweep(NamedTuple):
    columns: Columns
    counts: NDArray  # [c]
    offsets: NDArray  # [c, d]: the clusters' standardised means
    pencils: list[Pencil]
    values: NDArray  # [c, q]
    components: NDArray  # [c, q, d]
    overlap: NDArray  # [c, q]
    variance: NDArray  # [c, q]
    best: NDArray  # [c]


def toward_cluster(pencil: Pencil, offset: NDArray, alphas: NDArray) -> tuple[NDArray, NDArray]:
    """Top eigenvalues [q] and loadings [q, d], signed to put the cluster on the high side."""
    values, loadings = (each[:, 0] for each in pencil.sweep(alphas, 1))
    loadings[np.einsum("qd,d->q", loadings, offset) < 0] *= -1
    return values, loadings + 0  # Adding 0 clears the sign of a constant column's zero.


def sweep_clusters(
    table: Table,
    alphas: NDArray,
    gamma: float,
    scaling: str,
    progress: Callable[[float], object] | None = None,
) -> ClusterSweep:
    """The table's last group is noise: part of every rest, and no cluster."""
    progress = progress or (lambda fraction: None)
    columns, counts, means, lazy_pencils = contrast_clusters(table, scaling)
    offsets = (means - columns.mean) / columns.scale
    dtype = table.numpy_type
    values = np.zeros((len(counts), len(alphas)), dtype)
    components = np.zeros((*values.shape, table.features), dtype)
    pencils = []
    for cluster, pencil in enumerate(lazy_pencils):
        progress((1 + cluster) / (2 + len(counts)))
        pencils.append(pencil)
        if cluster % table.ranks.size == table.ranks.own:
            values[cluster], components[cluster] = toward_cluster(pencil, offsets[cluster], alphas)
    table.ranks.reduce(values)
    table.ranks.reduce(components)
    progress((1 + len(counts)) / (2 + len(counts)))

    origin = columns.mean.astype(dtype)
    weights = (components / columns.scale).astype(dtype)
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
    progress(1.0)
    return ClusterSweep(
        columns, counts, offsets, pencils, values, components, overlap, variance, best
    )
