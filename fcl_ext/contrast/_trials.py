"""Refits of a model to half its rows, and what they show on the other half."""

import copy
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from fcl_ext._sweep.clusters import sweep_clusters, toward_cluster
from fcl_ext._sweep.covariances import Contrast, contrast_clusters, contrast_groups
from fcl_ext._sweep.pencil import Pencil
from fcl_ext._sweep.ranks import Ranks
from fcl_ext._sweep.rows import Table
from fcl_ext.contrast import _held_out_choice
from fcl_ext.contrast._ccpca import CCPCA
from fcl_ext.contrast._cpca import CPCA
from fcl_ext.contrast._inputs import Source, labelled, stacked
from fcl_ext.contrast._labels import Labels
from fcl_ext.contrast._rank_tests import (
    cluster_p_value,
    least_cluster_p_value,
    least_spread_p_value,
    spread_p_value,
)
from fcl_ext.contrast._resampling import for_refits, stratified_half

_ALONE = Ranks()


class Fold(NamedTuple):
    """A fit to half the rows, α included, with m clusters or components."""

    fitted: NDArray  # [n] bool; a background's rows follow the target's
    weights: NDArray  # [m, d]: projects rows in their own units
    p_values: NDArray  # [m]
    least_p_values: NDArray  # [m]: what a clean separation would have given
    fraction: NDArray  # [2, m]: the held-out overlap or variance ratio, to be summed over folds
    repeated: NDArray  # [m, d]: these rows' components at the whole table's α


class ClusterTrials:
    def __init__(self, model: CCPCA, X: Any, y: Any) -> None:
        self._model, self._source = model, for_refits(Source(X, "X"), model.scaling)
        labels = Labels(y, self._source.rows)
        labels.find_classes(_ALONE)
        self._groups = labels.groups(slice(None)).numpy()
        # Each half needs one of the cluster's rows, and two of its rest's.
        counts = model.class_counts_
        self._tried = np.flatnonzero((counts >= 2) & (self._source.rows - counts >= 5))
        self.can_split = len(self._tried) > 0

    def half(self, rng: np.random.Generator) -> NDArray:
        return stratified_half(self._groups, rng)

    def repeat(self, fitted: NDArray) -> NDArray:
        columns, _, means, pencils = contrast_clusters(self._table(fitted), self._model.scaling)
        return self._at_the_models_alphas(pencils, (means - columns.mean) / columns.scale)

    def test(self, fitted: NDArray, rng: np.random.Generator) -> Fold:
        model, is_chosen = self._model, isinstance(self._model.alpha, str)
        grid = model.path_alphas_ if is_chosen else model.path_alphas_[:1]
        found = sweep_clusters(self._table(fitted), grid, float(model.gamma), model.scaling)
        repeated = self._at_the_models_alphas(found.pencils, found.offsets)
        components = repeated.copy()
        if is_chosen:
            components[self._tried] = found.components[np.arange(len(found.best)), found.best]
        weights = components / found.columns.scale

        held_out, groups = self._source.subset(~fitted), self._groups[~fitted]
        p_values, least = np.ones((2, len(weights)))
        fraction = np.zeros((2, len(weights)))
        # A few clusters at a time, so that a long table's projections stay small.
        for some in np.array_split(self._tried, -(-len(self._tried) // 16)):
            scores = held_out.project(found.columns.mean, weights[some]).astype(float)
            for cluster, along in zip(some, scores.T, strict=True):
                inside, outside = along[groups == cluster], along[groups != cluster]
                p_values[cluster] = cluster_p_value(inside, outside, rng)
                least[cluster] = least_cluster_p_value(len(inside), len(outside))
                fraction[:, cluster] = overlap(inside, outside), min(len(inside), len(outside))
        return Fold(fitted, weights, p_values, least, fraction, repeated)

    def _table(self, fitted: NDArray) -> Table:
        """These rows, with the clusters that cannot be split counted as noise."""
        numbers = np.full(len(self._model.classes_) + 1, len(self._tried))
        numbers[self._tried] = np.arange(len(self._tried))
        groups = torch.from_numpy(numbers[self._groups[fitted]])
        return labelled(self._source.subset(fitted), groups.__getitem__, len(self._tried), _ALONE)

    def _at_the_models_alphas(self, pencils: Iterable[Pencil], offsets: NDArray) -> NDArray:
        components = np.zeros(self._model.components_.shape)
        for cluster, pencil, offset in zip(self._tried, pencils, offsets, strict=True):
            alpha = self._model.alphas_[cluster, None]
            components[cluster] = toward_cluster(pencil, offset, alpha)[1][0]
        return components


class BackgroundTrials:
    def __init__(self, model: CPCA, X: Any, y: Any, background: Any) -> None:
        self._model = model
        self._sources = [
            for_refits(each, model.scaling) for each in model._sources(X, y, background)
        ]
        counts = [source.rows for source in self._sources]
        self._groups = np.repeat([0, 1], counts)
        self.can_split = min(counts) >= _held_out_choice.LEAST_ROWS

    def half(self, rng: np.random.Generator) -> NDArray:
        return stratified_half(self._groups, rng)

    def repeat(self, fitted: NDArray) -> NDArray:
        table, k = stacked(self._subsets(fitted), _ALONE), len(self._model.components_)
        return self._at_the_models_alpha(contrast_groups(table, self._model.scaling, k))

    def test(self, fitted: NDArray, rng: np.random.Generator) -> Fold:
        refit = copy.copy(self._model)
        contrast = refit._fit(self._subsets(fitted), _ALONE)
        weights, held_out = refit.components_ / contrast.target.scale, self._subsets(~fitted)
        target, background = (
            source.project(contrast.target.mean, weights).astype(float).T for source in held_out
        )
        p_values = _spread_p_values(target, background, rng)
        if self._model.scaling == "separate":
            # Estimated scales make this test approximate, so the exact one must see a difference
            # too. That may point either way, since the background may be on a larger scale.
            differ = 2 * np.minimum(p_values, _spread_p_values(background, target, rng))
            target, background = (_in_own_scale(each, refit.components_) for each in held_out)
            p_values = np.maximum(_spread_p_values(target, background, rng), differ.clip(max=1))
        # Components may come out in another order. Taking the worse p-value keeps it valid, and
        # keeps one real direction from vouching for two components.
        order = self._order(refit.components_)
        agree = np.einsum("kd,kd->k", refit.components_[order], self._model.components_) >= 0
        least = least_spread_p_value(target.shape[1], background.shape[1])
        return Fold(
            fitted,
            weights[order] * np.where(agree, 1, -1)[:, None],
            np.maximum(p_values, p_values[order]),
            np.full(len(weights), least * (2 if self._model.scaling == "separate" else 1)),
            np.array([each[order].var(axis=1, ddof=1) for each in (target, background)]),
            self._at_the_models_alpha(contrast),
        )

    def _subsets(self, mask: NDArray) -> list[Source]:
        return [each.subset(mask[self._groups == at]) for at, each in enumerate(self._sources)]

    def _at_the_models_alpha(self, contrast: Contrast) -> NDArray:
        model, k = self._model, len(self._model.components_)
        method = "ratio" if model.ridge_ else "given"
        value = model._choices[method][0] if model.ridge_ else model.alpha_
        components = _held_out_choice.eigenpairs(contrast.pencil, method, np.array([value]), k)[1]
        return components[0, self._order(components[0])]

    def _order(self, components: NDArray) -> NDArray:
        """For each of the model's components, which of these is its counterpart."""
        cosines = np.einsum("id,jd->ij", self._model.components_, components)
        return linear_sum_assignment(cosines**2, maximize=True)[1]


def overlap(inside: NDArray, outside: NDArray) -> int:
    """The rows that can be paired across two groups within the bins that ccPCA uses."""
    both = np.concatenate([inside, outside])
    width = 3.5 * both.std(ddof=1) / np.cbrt(len(both)) or 1
    bins = ((both - both.min()) / width).astype(int)
    counts = (np.bincount(each, minlength=bins.max() + 1) for each in np.split(bins, [len(inside)]))
    return int(np.minimum(*counts).sum())


def _spread_p_values(first: NDArray, second: NDArray, rng: np.random.Generator) -> NDArray:
    return np.array([spread_p_value(*pair, rng) for pair in zip(first, second, strict=True)])


def _in_own_scale(source: Source, components: NDArray) -> NDArray:
    """[k, n]: the projections of rows that are standardised by their own columns."""
    origin = next(source.read(torch.float64))[1][0].cpu().numpy()
    sums = np.zeros((2, source.features))
    for _, chunk in source.read(torch.float64):
        rows = chunk.cpu().numpy() - origin
        sums += rows.sum(axis=0), np.square(rows).sum(axis=0)
    shift, squares = sums / source.rows
    scale = np.sqrt((squares - shift**2).clip(0))
    weights = components / np.where(scale > 0, scale, np.inf)
    return source.project(origin + shift, weights).astype(float).T
