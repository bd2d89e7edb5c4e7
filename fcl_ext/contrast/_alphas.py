"""Values of α: a caller's, the default grid, and a few that give different views."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor


def checked_alphas(alphas: Any, name: str) -> NDArray:
    if isinstance(alphas, Tensor):
        alphas = alphas.detach().cpu().double().numpy()
    values = np.array(alphas, ndmin=1)
    numeric = values.dtype.kind in "iuf" and values.ndim == 1 and values.size > 0
    if not (numeric and np.isfinite(values).all() and values.min() >= 0):
        raise ValueError(f"{name} must be finite numbers of at least 0, but got {alphas!r}")
    return values.astype(np.float64)


def alpha_grid(alphas: Any, largest: float) -> NDArray:
    """The caller's values of α, or 0 and then 39 from 0.1 to ``largest`` in equal ratios."""
    if alphas is None:
        return np.concatenate([[0], np.logspace(-1, np.log10(largest), 39)])
    return checked_alphas(alphas, "alphas")


def representatives(subspaces: NDArray, count: int) -> NDArray:
    """Indices of one subspace, [q, k, d], from each of up to ``count`` groups of similar ones.

    A group is represented by its medoid, or by subspace 0 if it holds that.
    """
    subspaces = subspaces[:, subspaces.any(axis=(0, 2))].astype(np.float64)
    # The determinant is the product of the cosines of the principal angles.
    affinity = np.stack([np.abs(np.linalg.det(subspaces @ each.T)) for each in subspaces])
    distinct = np.flatnonzero(~np.tril(affinity > 1 - 1e-5, -1).any(axis=1))
    if len(distinct) <= count or count == 1:
        return distinct[:count]
    from sklearn.cluster import spectral_clustering  # Slow to import, and a fit never needs it.

    # The floor keeps the graph connected across a jump of the subspace.
    labels = spectral_clustering(
        affinity + 1e-6, n_clusters=count, assign_labels="cluster_qr", random_state=0
    )
    groups = [np.flatnonzero(labels == label) for label in np.unique(labels) if label != labels[0]]
    medoids = [group[affinity[np.ix_(group, group)].sum(axis=1).argmax()] for group in groups]
    return np.sort([0, *medoids])
