"""Products with a table's covariances, from its rows: ``C v = Xᵀ (X v - μ·v) / (n - 1)``."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fcl_ext._common.ranks import Ranks
from fcl_ext.contrast._sweep.columns import Columns
from fcl_ext.contrast._sweep.moments import Moments, check_finite, leave_each_out, merge
from fcl_ext.contrast._sweep.plan import Plan, is_copied
from fcl_ext.contrast._sweep.rows import DenseRows, GroupedRows, Rows
from fcl_ext.contrast._sweep.solvers.rules import Space

# Rows are not centred, since that would fill their zeros. Past this ratio of a column's mean to its
# deviation, float32 would lose the digits that matter.
_MOST_NARROW_OFFSET = 30


class Side(NamedTuple):
    """A set of rows on all ranks, as one matrix of a pencil."""

    rows: int
    columns: Columns


def scatter_products(
    rows: Rows,
    weights: NDArray,
    means: NDArray,
    left_out: tuple[NDArray, NDArray] | None = None,
) -> NDArray:
    """[b, d]: the scatter of the rows about ``means``, [b, d] or [d], times each of ``weights``.

    With the rows' groups, [n], and a group for each vector, [b], those rows are left out.
    """
    centres = np.einsum("bd,bd->b", weights, np.broadcast_to(means, weights.shape), dtype=float)
    totals, sums = np.zeros_like(weights), np.zeros(len(weights))
    for span in rows.spans(len(weights)):
        part = rows.take(span)
        factors = np.ones((part.count, len(weights)), weights.dtype)
        if left_out:
            factors *= left_out[0][span, None] != left_out[1]
        part.add_scatter(totals, weights, centres.astype(weights.dtype), factors)
        sums += factors.sum(axis=0, dtype=float)
    totals -= sums[:, None].astype(totals.dtype) * means
    return totals


class RowProducts(ABC):
    """Pencils with one target. A call multiplies vectors, [b, d], by the pencils with these
    numbers, and gives [2, b, d] for each."""

    def __init__(
        self,
        parts: list[Rows],
        ranks: Ranks,
        plan: Plan,
        target: Moments,
        backgrounds: list[Moments],
    ) -> None:
        self._parts, self.ranks, self.is_rough = parts, ranks, plan.is_rough
        self.columns = columns = Columns.of_moments(target, plan)
        self.sides = [Side(target.rows, columns)] + [
            Side(each.rows, Columns.of_moments(each, plan).beside(columns, plan))
            for each in backgrounds
        ]
        self.result_type = plan.numpy_type
        self.work_type = plan.numpy_type if self._suits_float32() else np.dtype(np.float64)
        self._means = np.array([side.columns.mean for side in self.sides], self.work_type)
        scales = [side.columns.scale for side in self.sides]
        self._weights = (columns.varies / np.array(scales)).astype(self.work_type)
        self._divisors = np.array([max(side.rows - 1, 1) for side in self.sides], self.work_type)
        self._fingerprint = np.zeros(0) if plan.is_rough else self._probe()

    def __call__(self, requests: dict[int, NDArray]) -> list[NDArray]:
        counts = [len(each) for each in requests.values()]
        vectors, owners = np.vstack(list(requests.values())), np.repeat(list(requests), counts)
        # One row serves all vectors of a lone pencil.
        sides = 1 + owners[: len(owners) if len(requests) > 1 else 1]
        products = self._scatters(vectors, owners, sides)
        self.ranks.reduce(products)
        products[0] *= self._weights[0] / self._divisors[0]
        products[1] *= self._weights[sides] / self._divisors[sides, None]
        return np.split(products, np.cumsum(counts)[:-1], axis=1)

    def space(self, number: int) -> Space:
        diagonals = [
            own.variance / own.scale**2 * count / max(count - 1, 1) * self.columns.varies
            for count, own in (self.sides[0], self.sides[1 + number])
        ]
        return Space(np.array(diagonals, self.work_type), self.columns.varies)

    @property
    def rows_have_changed(self) -> bool:
        """The rows are the caller's own, who may since have normalised them in place."""
        return not np.array_equal(self._fingerprint, self._probe())

    @abstractmethod
    def _scatters(self, vectors: NDArray, owners: NDArray, sides: NDArray) -> NDArray:
        """[2, b, d]: this rank's terms of the scatters, times the vectors in the rows' units."""

    def _probe(self) -> NDArray:
        direction = np.random.default_rng(0).random((1, len(self.columns.varies)))
        return np.array(
            [part.take(span).dot(direction).sum() for part in self._parts for span in part.spans(1)]
        )

    def _suits_float32(self) -> bool:
        varies = self.columns.varies
        deviations = np.sqrt(self.columns.variance[varies])
        sizes = [np.abs(own.mean[varies]) + np.sqrt(own.variance[varies]) for _, own in self.sides]
        offsets = np.array([np.abs(own.mean[varies]) for _, own in self.sides])
        in_range = deviations.min(initial=1) > 1e-8 and np.max(sizes, initial=1) < 1e8
        return bool(in_range and (offsets <= _MOST_NARROW_OFFSET * deviations).all())


class TwoSets(RowProducts):
    """cPCA's one pencil: group 0 against group 1, which may be empty."""

    def __init__(self, rows: GroupedRows, plan: Plan) -> None:
        parts = _for_passes(rows)
        target, *others = _moments(parts, rows.ranks)
        nothing = Moments(0, *np.zeros((2, rows.features)))
        super().__init__(parts, rows.ranks, plan, target, others or [nothing])

    def _scatters(self, vectors: NDArray, owners: NDArray, sides: NDArray) -> NDArray:
        products = np.zeros((2, *vectors.shape), vectors.dtype)
        for at, rows in enumerate(self._parts):
            products[at] = scatter_products(rows, vectors * self._weights[at], self._means[at])
        return products


class EachRest(RowProducts):
    """ccPCA's pencils: the whole table against each cluster's rest. The last group is noise."""

    def __init__(self, rows: GroupedRows, plan: Plan) -> None:
        self._members = parts = _for_passes(rows)
        self._groups = [rows.groups_in(at, slice(0, part.count)) for at, part in enumerate(parts)]
        if rows.labels:
            self._members = [parts[0].take(self._groups[0] == at) for at in range(rows.groups)]
        *self.clusters, noise = _moments(self._members, rows.ranks)
        rests = list(leave_each_out(self.clusters, noise))
        super().__init__(parts, rows.ranks, plan, reduce(merge, self.clusters, noise), rests)
        self._is_separate = plan.scaling == "separate"

    def _scatters(self, vectors: NDArray, owners: NDArray, sides: NDArray) -> NDArray:
        weights, means = vectors * self._weights[0], self._means[sides]
        products = np.zeros((2, *vectors.shape), vectors.dtype)
        own_weights = vectors * self._weights[sides] if self._is_separate else weights
        for part, groups in zip(self._parts, self._groups, strict=True):
            products[1] += scatter_products(part, own_weights, means, (groups, owners))
            if self._is_separate:
                products[0] += scatter_products(part, weights, self._means[0])
        if self._is_separate:
            return products
        # The whole scatter about the rest's mean is the rest's, and the cluster's few rows more.
        for cluster, lanes in _runs(owners):
            mean = self._means[1 + cluster]
            products[0, lanes] = scatter_products(self._members[cluster], weights[lanes], mean)
            if self.ranks.own == 0:
                step = self.columns.mean - self.sides[1 + cluster].columns.mean
                along = np.einsum("bd,d->b", weights[lanes], step) * self.sides[0].rows
                products[0, lanes] -= np.outer(*(each.astype(mean.dtype) for each in (along, step)))
        products[0] += products[1]
        return products


def _for_passes(rows: GroupedRows) -> list[Rows]:
    return [DenseRows.copy_of(part) if is_copied(part) else part for part in rows.parts]


def _moments(parts: list[Rows], ranks: Ranks) -> list[Moments]:
    """Each part's moments on all ranks, with only the diagonal of its scatter."""
    with ranks.failing_together():
        own = [part.moments() for part in parts]
    with np.errstate(invalid="ignore", over="ignore"):
        moments = [reduce(merge, shares) for shares in zip(*ranks.gather(own), strict=True)]
    check_finite(np.array([each.scatter for each in moments]))
    return moments


def _runs(owners: NDArray) -> Iterator[tuple[int, slice]]:
    for owner, start, count in zip(
        *np.unique(owners, return_index=True, return_counts=True), strict=True
    ):
        yield int(owner), slice(start, start + count)
