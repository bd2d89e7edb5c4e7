"""Refits of a CPCA to half its rows, and what they show on the other half."""

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from fcl_ext._common.rank_tests import (
    least_spread_p_value,
    spread_p_value,
)
from fcl_ext._common.ranks import ALONE
from fcl_ext.contrast import _held_out_choice
from fcl_ext.contrast._cpca import CPCA
from fcl_ext.contrast._resampling import Fold, stratified_half
from fcl_ext.contrast._sweep.pencils.base import SetContrast
from fcl_ext.contrast._sweep.pencils.build import contrast_sets
from fcl_ext.contrast._sweep.plan import for_refits
from fcl_ext.contrast._sweep.rows import Rows


class BackgroundTrials:
    def __init__(self, model: CPCA, X: Any, y: Any, background: Any) -> None:
        self._model = model
        self._sets = [for_refits(each, model.scaling) for each in model._sets(X, y, background)]
        counts = [rows.count for rows in self._sets]
        self._groups = np.repeat([0, 1], counts)
        self.can_split = min(counts) >= _held_out_choice.LEAST_ROWS

    def half(self, rng: np.random.Generator) -> NDArray:
        return stratified_half(self._groups, rng)

    def repeat(self, fitted: NDArray, rng: np.random.Generator) -> Fold:
        scaling, k = self._model.scaling, len(self._model.components_)
        contrast = contrast_sets(self._subsets(fitted), scaling, k)
        repeated = self._at_the_models_alpha(contrast)
        return self._judged(fitted, contrast, repeated, repeated, rng)

    def test(self, fitted: NDArray, rng: np.random.Generator) -> Fold:
        refit = copy.copy(self._model)
        contrast = refit._fit(self._subsets(fitted), ALONE)
        repeated = self._at_the_models_alpha(contrast)
        return self._judged(fitted, contrast, refit.components_, repeated, rng)

    def _judged(
        self,
        fitted: NDArray,
        contrast: SetContrast,
        components: NDArray,
        repeated: NDArray,
        rng: np.random.Generator,
    ) -> Fold:
        weights, held_out = components / contrast.target.scale, self._subsets(~fitted)
        target, background = (
            rows.project(contrast.target.mean, weights).astype(float).T for rows in held_out
        )
        p_values = _spread_p_values(target, background, rng)
        if self._model.scaling == "separate":
            # Estimated scales make this test approximate, so the exact one must see a difference
            # too. That may point either way, since the background may be on a larger scale.
            differ = 2 * np.minimum(p_values, _spread_p_values(background, target, rng))
            target, background = (_in_own_scale(each, components) for each in held_out)
            p_values = np.maximum(_spread_p_values(target, background, rng), differ.clip(max=1))
        # Components may come out in another order. Taking the worse p-value keeps it valid, and
        # keeps one real direction from vouching for two components.
        order = self._order(components)
        agree = np.einsum("kd,kd->k", components[order], self._model.components_) >= 0
        least = least_spread_p_value(target.shape[1], background.shape[1])
        return Fold(
            fitted,
            weights[order] * np.where(agree, 1, -1)[:, None],
            np.maximum(p_values, p_values[order]),
            np.full(len(weights), least * (2 if self._model.scaling == "separate" else 1)),
            np.array([each[order].var(axis=1, ddof=1) for each in (target, background)]),
            repeated,
        )

    def _subsets(self, mask: NDArray) -> list[Rows]:
        return [each.take(mask[self._groups == at]) for at, each in enumerate(self._sets)]

    def _at_the_models_alpha(self, contrast: SetContrast) -> NDArray:
        model, k = self._model, len(self._model.components_)
        method = "ratio" if model.ridge_ else "given"
        value = model._choices[method][0] if model.ridge_ else model.alpha_
        components = model._solution(contrast.pencil, method, value, k)[3]
        return components[self._order(components)]

    def _order(self, components: NDArray) -> NDArray:
        """For each of the model's components, which of these is its counterpart."""
        cosines = np.einsum("id,jd->ij", self._model.components_, components)
        return linear_sum_assignment(cosines**2, maximize=True)[1]


def _spread_p_values(first: NDArray, second: NDArray, rng: np.random.Generator) -> NDArray:
    return np.array([spread_p_value(*pair, rng) for pair in zip(first, second, strict=True)])


def _in_own_scale(rows: Rows, components: NDArray) -> NDArray:
    """[k, n]: the projections of rows that are standardised by their own columns."""
    moments = rows.moments()
    mean, variance = moments.mean, moments.variance
    weights = components / np.where(variance > 0, np.sqrt(variance), np.inf)
    return rows.project(mean, weights).astype(float).T
