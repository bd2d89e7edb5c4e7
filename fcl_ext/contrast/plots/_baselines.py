"""LDA and PCA of each cluster, to set beside ccPCA. Both use the model's centring and scaling."""

from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg

from fcl_ext.contrast.plots._rows import standardised


class Baselines:
    """`codes` gives each row's cluster as an index into the model's classes, or -1.

    Both methods see only the rows of the mask `fitted`, if one is given.
    """

    def __init__(
        self, model: Any, values: np.ndarray, codes: np.ndarray, fitted: np.ndarray | None = None
    ) -> None:
        self._rows = np.arange(len(codes)) if fitted is None else np.flatnonzero(fitted)
        self._model, self._values, self._codes = model, values, codes[self._rows]

    def lda(self, cluster: int) -> np.ndarray:
        """The unit direction of Fisher's discriminant between the cluster and the rest."""
        direction = self._discriminants[:, cluster]
        return direction / (np.linalg.norm(direction) or 1)

    def pca(self, cluster: int) -> np.ndarray:
        """The first principal component of the cluster alone, signed toward the cluster."""
        rows = self._rows[self._codes == cluster]
        mean = self._means[cluster]
        if len(rows) < self._values.shape[1]:
            centred = self._stacked(rows) - mean
            direction = centred.T @ _top_eigenvector(centred @ centred.T)
        else:
            direction = _top_eigenvector(self._scatter(rows, mean))
        direction /= np.linalg.norm(direction) or 1
        return direction if direction @ (mean - self._centre) >= 0 else -direction

    @cached_property
    def _sums(self) -> np.ndarray:
        """Of standardised rows, for each cluster and then the noise."""
        sums = np.zeros((len(self._model.classes_) + 1, self._values.shape[1]))
        for code in range(-1, len(sums) - 1):
            for block in standardised(self._values, self._rows[self._codes == code], self._model):
                sums[code] += block.sum(axis=0)
        return sums

    @cached_property
    def _means(self) -> np.ndarray:
        counts = np.bincount(self._codes + 1, minlength=len(self._sums))[1:]
        return self._sums[:-1] / counts.clip(1)[:, None]

    @cached_property
    def _centre(self) -> np.ndarray:
        return self._sums.sum(axis=0) / len(self._codes)

    @cached_property
    def _discriminants(self) -> np.ndarray:
        # For two classes the total scatter gives the within-class scatter's direction, so one
        # solve serves all clusters. Where it is singular, this is the solution of least norm.
        rows = self._rows
        if len(rows) < self._values.shape[1]:
            centred = self._stacked(rows) - self._centre
            members = self._codes[:, None] == np.arange(len(self._means))
            return centred.T @ _solve(centred @ centred.T, members - members.mean(axis=0))
        scatter = self._scatter(rows, self._centre)
        # Unscaled columns of very different sizes must not pass for a singular matrix.
        sizes = np.sqrt(np.diag(scatter))[:, None]
        sizes[(sizes == 0) | ~self._varies[:, None]] = np.inf
        return _solve(scatter / sizes / sizes.T, (self._means - self._centre).T / sizes) / sizes

    @property
    def _varies(self) -> np.ndarray:
        return self._values.min(axis=0) != self._values.max(axis=0)

    def _stacked(self, rows: np.ndarray) -> np.ndarray:
        return np.vstack(list(standardised(self._values, rows, self._model)))

    def _scatter(self, rows: np.ndarray, mean: np.ndarray) -> np.ndarray:
        scatter = np.zeros((len(mean), len(mean)))
        for block in standardised(self._values, rows, self._model):
            block -= mean
            scatter += block.T @ block
        return scatter


def _top_eigenvector(matrix: np.ndarray) -> np.ndarray:
    last = len(matrix) - 1
    return scipy.linalg.eigh(matrix, subset_by_index=[last, last])[1][:, 0]


def _solve(matrix: np.ndarray, right: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    kept = values > 1e-10 * max(values[-1], 0)
    return vectors[:, kept] @ (vectors[:, kept].T @ right / values[kept, None])
