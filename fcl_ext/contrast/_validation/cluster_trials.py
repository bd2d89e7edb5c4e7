"""Refits of a CCPCA to half its rows, and what they show on the other half."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fcl_ext._common.rank_tests import (
    cluster_p_value,
    least_cluster_p_value,
)
from fcl_ext._common.ranks import ALONE
from fcl_ext.contrast._ccpca import CCPCA
from fcl_ext.contrast._few_features import clusters_with_few_features
from fcl_ext.contrast._inputs import as_rows
from fcl_ext.contrast._labels import Labels, labels_for
from fcl_ext.contrast._resampling import Fold, stratified_half
from fcl_ext.contrast._sweep.clusters import sweep_clusters, toward_clusters
from fcl_ext.contrast._sweep.columns import Columns
from fcl_ext.contrast._sweep.overlap import score_overlaps
from fcl_ext.contrast._sweep.pencils.base import ClusterContrasts
from fcl_ext.contrast._sweep.pencils.build import contrast_clusters
from fcl_ext.contrast._sweep.plan import for_refits, plan_fit
from fcl_ext.contrast._sweep.rows import GroupedRows


class ClusterTrials:
    def __init__(self, model: CCPCA, X: Any, y: Any) -> None:
        self._model, self._rows = model, for_refits(as_rows(X, "X"), model.scaling)
        labels = Labels(labels_for(X, y), self._rows.count)
        labels.find_classes(ALONE)
        self._groups = labels.groups(slice(None))
        # Each half needs one of the cluster's rows, and two of its rest's.
        counts = model.class_counts_
        self._tried = np.flatnonzero((counts >= 2) & (self._rows.count - counts >= 5))
        self.can_split = len(self._tried) > 0

    def half(self, rng: np.random.Generator) -> NDArray:
        return stratified_half(self._groups, rng)

    def repeat(self, fitted: NDArray, rng: np.random.Generator) -> Fold:
        rows = self._grouped(fitted)
        contrasts = contrast_clusters(rows, plan_fit(rows, "ccpca", self._model.scaling))
        repeated = self._at_the_models_alphas(contrasts)
        return self._judged(fitted, contrasts.columns, repeated, repeated, rng)

    def test(self, fitted: NDArray, rng: np.random.Generator) -> Fold:
        model, is_chosen = self._model, isinstance(self._model.alpha, str)
        grid = model.path_alphas_ if is_chosen else model.path_alphas_[:1]
        contrasts, paths = sweep_clusters(
            self._grouped(fitted), grid, float(model.gamma), model.scaling
        )
        components = repeated = self._at_the_models_alphas(contrasts)
        if is_chosen:
            best = np.arange(len(paths.best)), paths.best
            pairs = paths.values[best], paths.components[best]
            components = self._finished(contrasts, grid[paths.best], *pairs)
        return self._judged(fitted, contrasts.columns, components, repeated, rng)

    def _judged(
        self,
        fitted: NDArray,
        columns: Columns,
        components: NDArray,
        repeated: NDArray,
        rng: np.random.Generator,
    ) -> Fold:
        weights = components / columns.scale
        held_out, groups = self._rows.take(~fitted), self._groups[~fitted]
        p_values, least = np.ones((2, len(weights)))
        fraction = np.zeros((2, len(weights)))
        # A few clusters at a time, so that a long table's projections stay small.
        for some in np.array_split(self._tried, -(-len(self._tried) // 16)):
            scores = held_out.project(columns.mean, weights[some]).astype(float)
            fraction[0, some] = score_overlaps(scores, groups, some)
            for cluster, along in zip(some, scores.T, strict=True):
                inside, outside = along[groups == cluster], along[groups != cluster]
                p_values[cluster] = cluster_p_value(inside, outside, rng)
                least[cluster] = least_cluster_p_value(len(inside), len(outside))
                fraction[1, cluster] = min(len(inside), len(outside))
        return Fold(fitted, weights, p_values, least, fraction, repeated)

    def _grouped(self, fitted: NDArray) -> GroupedRows:
        """These rows, with the clusters that cannot be split counted as noise."""
        noise = len(self._tried)
        numbers = np.full(len(self._model.classes_) + 1, noise)
        numbers[self._tried] = np.arange(noise)
        groups = numbers[self._groups[fitted]]
        return GroupedRows.of(
            [self._rows.take(fitted)], groups=noise + 1, labels=groups.__getitem__
        )

    def _at_the_models_alphas(self, contrasts: ClusterContrasts) -> NDArray:
        alphas = self._model.alphas_[self._tried]
        values, components = toward_clusters(contrasts.pencils, contrasts.offsets, alphas[:, None])
        return self._finished(contrasts, alphas, values[:, 0], components[:, 0])

    def _finished(
        self, contrasts: ClusterContrasts, alphas: NDArray, values: NDArray, components: NDArray
    ) -> NDArray:
        """The tried clusters' components as the model would give them, and zeros for the others."""
        if most := self._model.max_features:
            _, components = clusters_with_few_features(
                contrasts.pencils, contrasts.offsets, alphas, values, components, most
            )
        every = np.zeros(self._model.components_.shape)
        every[self._tried] = components
        return every
