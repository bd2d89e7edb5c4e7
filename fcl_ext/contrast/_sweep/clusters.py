"""The driver of ccPCA, for ``fcl::ccpca`` and ``CCPCA`` alike. All clusters share each pass.

A table that is small enough goes through csrc/cpu/contrast/ccpca.cpp in one call. Any other goes
through the same kernels in steps.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import from_numpy

from fcl_ext._common.ranks import ALONE, Ranks
from fcl_ext.contrast._sweep.columns import Columns
from fcl_ext.contrast._sweep.overlap import path_overlaps
from fcl_ext.contrast._sweep.pencils.base import ClusterContrasts, Pencil
from fcl_ext.contrast._sweep.pencils.build import contrast_clusters
from fcl_ext.contrast._sweep.pencils.formed import FormedPencil
from fcl_ext.contrast._sweep.pencils.unformed import RowPencil, sweep_together
from fcl_ext.contrast._sweep.plan import SCALINGS, Plan, Solver, plan_fit
from fcl_ext.contrast._sweep.rows import GroupedRows


class ClusterPaths(NamedTuple):
    """Each cluster at each α, in the order of the native operators' results."""

    best: NDArray  # [c]
    overlap: NDArray  # [c, q]
    variance: NDArray  # [c, q]
    components: NDArray  # [c, q, d]
    values: NDArray  # [c, q]


def sweep_clusters(
    rows: GroupedRows,
    alphas: NDArray,
    gamma: float,
    scaling: str,
    progress: Callable[[float], object] | None = None,
) -> tuple[ClusterContrasts, ClusterPaths]:
    """The last group is noise: part of every rest, and no cluster."""
    progress = progress or (lambda fraction: None)
    progress(0.5 / (rows.groups + 1))
    plan = plan_fit(rows, "ccpca", scaling, alphas=len(alphas))
    if plan.solver is Solver.ONE_CALL:
        found = _in_one_call(rows, plan, alphas, gamma)
    else:
        found = _in_steps(rows, plan, alphas, gamma, progress)
    progress(1.0)
    return found


def toward_clusters(
    pencils: Sequence[Pencil],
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


def _in_one_call(
    rows: GroupedRows, plan: Plan, alphas: NDArray, gamma: float
) -> tuple[ClusterContrasts, ClusterPaths]:
    values, groups = (
        parts[0] if len(parts) == 1 else torch.cat(parts)
        for parts in zip(*rows.chunks(plan.precision), strict=True)
    )
    counts, means = np.empty(rows.groups, np.int64), np.empty((rows.groups, rows.features))
    column_means, column_variances = np.empty((2, rows.features))
    covariances = np.empty((rows.groups, rows.features, rows.features), plan.numpy_type)
    paths = torch.ops.fcl._ccpca_of_groups(
        values,
        groups,
        from_numpy(alphas),
        gamma,
        SCALINGS.index(plan.scaling),
        *map(from_numpy, (counts, means, column_means, column_variances, covariances)),
    )
    columns = Columns.of(column_means, column_variances, plan)
    order = columns.varies.sum()
    whole, *rests = np.ascontiguousarray(covariances[:, :order, :order])
    pencils: list[Pencil] = [FormedPencil(whole, rest, columns.varies) for rest in rests]
    contrasts = ClusterContrasts(columns, counts[:-1], means[:-1], pencils)
    return contrasts, ClusterPaths(*(each.numpy() for each in paths))


def _in_steps(
    rows: GroupedRows,
    plan: Plan,
    alphas: NDArray,
    gamma: float,
    progress: Callable[[float], object],
) -> tuple[ClusterContrasts, ClusterPaths]:
    contrasts, steps = contrast_clusters(rows, plan), rows.groups + 1
    progress(1 / steps)
    values, components = toward_clusters(
        contrasts.pencils,
        contrasts.offsets,
        np.tile(alphas, (len(contrasts.pencils), 1)),
        rows.ranks,
        lambda done: progress((1 + done) / steps),
    )
    overlap, variance = path_overlaps(rows, plan, contrasts, components)
    best = torch.ops.fcl._choose_alphas(from_numpy(overlap), from_numpy(variance), gamma).numpy()
    return contrasts, ClusterPaths(best, overlap, variance, components, values)
