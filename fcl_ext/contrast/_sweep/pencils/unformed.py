"""Pencils that are never formed: each product with one is a pass over the rows."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fcl_ext.contrast._sweep.pencils.base import (
    ClusterContrasts,
    Pencil,
    SetContrast,
    padded,
    signed,
)
from fcl_ext.contrast._sweep.pencils.row_products import EachRest, RowProducts, TwoSets
from fcl_ext.contrast._sweep.plan import Plan
from fcl_ext.contrast._sweep.rows import GroupedRows
from fcl_ext.contrast._sweep.solvers import rules
from fcl_ext.contrast._sweep.solvers.davidson import Problems, search
from fcl_ext.contrast._sweep.solvers.rules import Pairs, Rule
from fcl_ext.contrast._sweep.solvers.steps import run_together


class RowPencil(NamedTuple):
    """One of a table's pencils. All ranks must call its methods alike."""

    products: RowProducts
    number: int = 0

    @property
    def varies(self) -> NDArray:
        return self.products.columns.varies

    @property
    def dtype(self) -> np.dtype:
        return self.products.result_type

    def sweep(self, alphas: NDArray, k: int) -> tuple[NDArray, NDArray]:
        return sweep_together([self], alphas[None], k)[0]

    def ratios(self, ridges: NDArray, k: int) -> tuple[NDArray, NDArray]:
        (found,) = _search([self], rules.ratios, ridges[None], k)
        return self._results(found.alphas, found.vectors, k)

    def trace_ratio(self, k: int) -> float:
        counts = np.array([[min(k, self.varies.sum())]])
        return float(_search([self], rules.trace_ratios, counts, k)[0].alphas.max(initial=0))

    def multiply(self, loadings: NDArray) -> NDArray:
        vectors = (loadings * self.varies).astype(self.products.work_type)
        return self.products({self.number: vectors})[0]

    def diagonals(self) -> NDArray:
        return self.products.space(self.number).diagonals

    def total_variances(self) -> NDArray:
        return self.diagonals().sum(axis=1, dtype=float)

    def _results(self, values: NDArray, vectors: NDArray, k: int) -> tuple[NDArray, NDArray]:
        values, vectors = (padded(each.astype(self.dtype), k) for each in (values, vectors))
        return values, signed(vectors)


def of_sets(rows: GroupedRows, plan: Plan) -> SetContrast:
    sets = TwoSets(rows, plan)
    return SetContrast(sets.columns, sets.sides[1].columns, RowPencil(sets))


def of_clusters(rows: GroupedRows, plan: Plan) -> ClusterContrasts:
    rests = EachRest(rows, plan)
    counts, means, _ = zip(*rests.clusters, strict=True)
    pencils: list[Pencil] = [RowPencil(rests, number) for number in range(len(counts))]
    return ClusterContrasts(rests.columns, np.array(counts), np.stack(means), pencils)


def sweep_together(
    pencils: Sequence[RowPencil],
    alphas: NDArray,
    k: int,
    on_finish: Callable[[int], object] = lambda count: None,
) -> list[tuple[NDArray, NDArray]]:
    """``sweep`` for several pencils of one table, with α in [pencils, q], in shared passes."""
    every = _search(pencils, rules.differences, alphas, k, on_finish)
    return [pencils[0]._results(found.shifts, found.vectors, k) for found in every]


def _search(
    pencils: Sequence[RowPencil],
    rule: Rule,
    parameters: NDArray,
    k: int,
    on_finish: Callable[[int], object] = lambda count: None,
) -> list[Pairs]:
    products = pencils[0].products
    if not (k := min(k, int(pencils[0].varies.sum()))):
        return [Pairs.empty(len(own), 0, products.space(0)) for own in parameters]
    searches = (
        search(Problems(rule, own, k, products.space(pencil.number), products.is_rough))
        for pencil, own in zip(pencils, parameters, strict=True)
    )
    results = run_together(
        searches,
        lambda requests: products({pencils[at].number: each for at, each in requests.items()}),
        products.ranks,
        on_finish,
    )
    if unsure := {alpha for found, sure in results for alpha in found.alphas[~sure, 0].tolist()}:
        # The operators import this module too, and work without scikit-learn.
        from sklearn.exceptions import ConvergenceWarning

        listed = ", ".join(f"{alpha:.3g}" for alpha in sorted(unsure))
        warnings.warn(
            f"The components did not converge at α = {listed}, so they are approximate and may not "
            "be the top ones. A smaller α, a larger background or fewer features make the problem "
            "easier.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return [found for found, _ in results]
