"""Products with a table's covariances, from its rows: ``C v = Xᵀ (X v - μ·v) / (n - 1)``."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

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


def scatter_products(rows: Rows, weights: NDArray, means: NDArray) -> NDArray:
    """[b, d]: the scatter of the rows about ``means``, [b, d] or [d], times each of ``weights``."""
    centres, totals = _centres(weights, means), np.zeros_like(weights)
    sums = np.zeros(len(weights))
    for span in rows.spans(len(weights)):
        factors = np.ones((span.stop - span.start, len(weights)), weights.dtype)
        rows.take(span).add_scatter(totals, weights, centres, factors)
        sums += _column_sums(factors)
    totals -= sums[:, None].astype(totals.dtype) * means
    return totals


def split_scatter_products(
    rows: Rows, weights: NDArray, means: NDArray, groups: NDArray, owners: NDArray
) -> NDArray:
    """[2, b, d]: the same of the rows outside each vector's own group, and of those inside it."""
    centres, totals = _centres(weights, means), np.zeros((2, *weights.shape), weights.dtype)
    sums = np.zeros((2, len(weights)))
    for span in rows.spans(len(weights)):
        factors = np.ones((span.stop - span.start, len(weights)), weights.dtype)
        rows.take(span).add_split_scatter(totals, weights, centres, factors, (groups[span], owners))
        sums[0] += _column_sums(factors)
        for owner, lanes in _runs(owners):
            sums[1, lanes] += _column_sums(factors[groups[span] == owner, lanes])
    sums[0] -= sums[1]
    for side, own in zip(totals, sums.astype(totals.dtype), strict=True):
        side -= own[:, None] * means
    return totals


def _column_sums(factors: NDArray) -> NDArray:
    """Twice as fast as ``sum``, which pays for each short row."""
    return np.einsum("nb->b", factors, dtype=float)


def _centres(weights: NDArray, means: NDArray) -> NDArray:
    every = np.broadcast_to(means, weights.shape)
    return np.einsum("bd,bd->b", weights, every, dtype=float).astype(weights.dtype)


class RowProducts(ABC):
    """Pencils with one target. A call multiplies vectors, [b, d], by the pencils with these
    numbers, and gives [2, b, d] for each, in the vectors' type."""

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
        self.result_type = plan.result_type
        self.least_type = np.dtype(np.float32 if self._suits_float32() else np.float64)
        # What earlier searches found that serves every later one, by type.
        self.shared: dict[np.dtype, NDArray] = {}
        self._fingerprint = np.zeros(0) if plan.is_rough else self._probe()

    def __call__(self, requests: dict[int, NDArray]) -> list[NDArray]:
        counts = [len(each) for each in requests.values()]
        vectors, owners = np.vstack(list(requests.values())), np.repeat(list(requests), counts)
        products = self._scatters(vectors, owners)
        self.ranks.reduce(products)
        answers = np.split(products, np.cumsum(counts)[:-1], axis=1)
        return [self._standardised(*each) for each in zip(requests, answers, strict=True)]

    def space(self, number: int, dtype: DTypeLike) -> Space:
        diagonals = [
            own.variance / own.scale**2 * count / max(count - 1, 1) * self.columns.varies
            for count, own in (self.sides[0], self.sides[1 + number])
        ]
        return Space(np.array(diagonals, dtype), self.columns.varies)

    @property
    def rows_have_changed(self) -> bool:
        """The rows are the caller's own, who may since have normalised them in place."""
        return not np.array_equal(self._fingerprint, self._probe())

    @abstractmethod
    def _scatters(self, vectors: NDArray, owners: NDArray) -> NDArray:
        """[2, b, d]: this rank's terms of the scatters, times the vectors in the rows' units."""

    def _weights(self, side: int, dtype: DTypeLike, divisor: int = 1) -> NDArray:
        return (self.columns.varies / (divisor * self.sides[side].columns.scale)).astype(dtype)

    def _mean(self, side: int, dtype: DTypeLike) -> NDArray:
        return self.sides[side].columns.mean.astype(dtype)

    def _standardised(self, number: int, scatters: NDArray) -> NDArray:
        for side, each in zip((0, 1 + number), scatters, strict=True):
            each *= self._weights(side, each.dtype, max(self.sides[side].rows - 1, 1))
        return scatters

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

    def _scatters(self, vectors: NDArray, owners: NDArray) -> NDArray:
        products = np.zeros((2, *vectors.shape), dtype := vectors.dtype)
        for at, rows in enumerate(self._parts):
            weights = vectors * self._weights(at, dtype)
            products[at] = scatter_products(rows, weights, self._mean(at, dtype))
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

    def with_rest(self, number: int, vectors: NDArray, images: NDArray) -> NDArray:
        """A call's answer for vectors whose products with the whole table are known."""
        whole, rest, dtype = self.sides[0], self.sides[1 + number], vectors.dtype
        # Taking a cluster from the whole would cancel digits if it were most of the whole.
        if self._is_separate or 2 * rest.rows < whole.rows:
            return self({number: vectors})[0]
        weights = vectors * self._weights(0, dtype)
        own = scatter_products(self._members[number], weights, self._mean(1 + number, dtype))
        self.ranks.reduce(own)
        own -= self._between(number, weights)
        own *= self._weights(0, dtype)
        return np.stack([images, ((whole.rows - 1) * images - own) / max(rest.rows - 1, 1)])

    def _scatters(self, vectors: NDArray, owners: NDArray) -> NDArray:
        dtype, runs = vectors.dtype, list(_runs(owners))
        weights, means = np.empty((2, *vectors.shape), dtype)
        for cluster, lanes in runs:
            weights[lanes] = vectors[lanes] * self._weights(1 + cluster, dtype)
            means[lanes] = self._mean(1 + cluster, dtype)
        rest, whole = products = reduce(
            np.add,
            (
                split_scatter_products(part, weights, means, groups, owners)
                for part, groups in zip(self._parts, self._groups, strict=True)
            ),
        )
        if self._is_separate:
            weights, mean = vectors * self._weights(0, dtype), self._mean(0, dtype)
            whole[:] = sum(scatter_products(part, weights, mean) for part in self._parts)
        else:
            # The whole scatter about the rest's mean is the rest's, and the cluster's more.
            for cluster, lanes in runs if self.ranks.own == 0 else ():
                whole[lanes] -= self._between(cluster, weights[lanes])
            whole += rest
        return np.ascontiguousarray(products[::-1])

    def _between(self, cluster: int, weights: NDArray) -> NDArray:
        """What the whole table's scatter gains by being taken about this cluster's rest's mean."""
        step = self.columns.mean - self.sides[1 + cluster].columns.mean
        along = np.einsum("bd,d->b", weights, step) * self.sides[0].rows
        return np.outer(*(each.astype(weights.dtype) for each in (along, step)))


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
