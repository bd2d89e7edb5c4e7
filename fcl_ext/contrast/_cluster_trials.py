"""Refits of a CCPCA to half its rows, and what they show on the other half."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fcl_ext._common.rank_tests import (
    cluster_p_value,
    least_cluster_p_value,
)
from fcl_ext._common.ranks import ALONE
from fcl_ext._sweep.clusters import sweep_clusters, toward_clusters
from fcl_ext._sweep.columns import Columns
from fcl_ext._sweep.covariances import contrast_clusters
from fcl_ext._sweep.row_pencil import AnyPencil
from fcl_ext._sweep.rows import Table
from fcl_ext.contrast._ccpca import CCPCA, thinned
from fcl_ext.contrast._inputs import Source, labelled
from fcl_ext.contrast._labels import Labels, labels_for
from fcl_ext.contrast._resampling import Fold, for_refits, stratified_half


class ClusterTrials:
    def __init__(self, model: CCPCA, X: Any, y: Any) -> None:
        self._model, self._source = model, for_refits(Source(X, "X"), model.scaling)
        labels = Labels(labels_for(X, y), self._source.rows)
        labels.find_classes(ALONE)
        self._groups = labels.groups(slice(None)).numpy()
        # Each half needs one of the cluster's rows, and two of its rest's.
        counts = model.class_counts_
        self._tried = np.flatnonzero((counts >= 2) & (self._source.rows - counts >= 5))
        self.can_split = len(self._tried) > 0

    def half(self, rng: np.random.Generator) -> NDArray:
        return stratified_half(self._groups, rng)

    def repeat(self, fitted: NDArray, rng: np.random.Generator) -> Fold:
        columns, _, means, pencils = contrast_clusters(self._table(fitted), self._model.scaling)
        offsets = (means - columns.mean) / columns.scale
        repeated = self._at_the_models_alphas(list(pencils), offsets)
        return self._judged(fitted, columns, repeated, repeated, rng)

    def test(self, fitted: NDArray, rng: np.random.Generator) -> Fold:
        model, is_chosen = self._model, isinstance(self._model.alpha, str)
        grid = model.path_alphas_ if is_chosen else model.path_alphas_[:1]
        found = sweep_clusters(self._table(fitted), grid, float(model.gamma), model.scaling)
        repeated = self._at_the_models_alphas(found.pencils, found.offsets)
        components = repeated
        if is_chosen:
            best = np.arange(len(found.best)), found.best
            pairs = found.values[best], found.components[best]
            components = self._finished(found.pencils, found.offsets, grid[found.best], *pairs)
        return self._judged(fitted, found.columns, components, repeated, rng)

    def _judged(
        self,
        fitted: NDArray,
        columns: Columns,
        components: NDArray,
        repeated: NDArray,
        rng: np.random.Generator,
    ) -> Fold:
        weights = components / columns.scale
        held_out, groups = self._source.subset(~fitted), self._groups[~fitted]
        p_values, least = np.ones((2, len(weights)))
        fraction = np.zeros((2, len(weights)))
        # A few clusters at a time, so that a long table's projections stay small.
        for some in np.array_split(self._tried, -(-len(self._tried) // 16)):
            scores = held_out.project(columns.mean, weights[some]).astype(float)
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
        rows, scaling = self._source.subset(fitted), self._model.scaling
        return labelled(rows, groups.__getitem__, len(self._tried), ALONE, scaling)

    def _at_the_models_alphas(self, pencils: list[AnyPencil], offsets: NDArray) -> NDArray:
        alphas = self._model.alphas_[self._tried]
        values, components = toward_clusters(pencils, offsets, alphas[:, None])
        return self._finished(pencils, offsets, alphas, values[:, 0], components[:, 0])

    def _finished(
        self,
        pencils: list[AnyPencil],
        offsets: NDArray,
        alphas: NDArray,
        values: NDArray,
        components: NDArray,
    ) -> NDArray:
        """The tried clusters' components as the model would give them, and zeros for the others."""
        if most := self._model.max_features:
            components = thinned(pencils, offsets, alphas, values, components, most)[1]
        every = np.zeros(self._model.components_.shape)
        every[self._tried] = components
        return every


def overlap(inside: NDArray, outside: NDArray) -> int:
    """The rows that can be paired across two groups within the bins that ccPCA uses."""
    both = np.concatenate([inside, outside])
    width = 3.5 * both.std(ddof=1) / np.cbrt(len(both)) or 1
    bins = ((both - both.min()) / width).astype(int)
    counts = (np.bincount(each, minlength=bins.max() + 1) for each in np.split(bins, [len(inside)]))
    return int(np.minimum(*counts).sum())
