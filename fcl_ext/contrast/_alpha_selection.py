"""Ways to choose cPCA's α from the covariances alone."""

import numpy as np
from numpy.typing import NDArray

from fcl_ext._sweep.pencil import Pencil
from fcl_ext._sweep.products import product

# Added to the background's variances, so that the ratio is finite where they vanish.
ETA = 1e-3
_MOST_STEPS = 100


def trace_ratio_alpha(pencil: Pencil, k: int) -> float:
    """The greatest ``tr(Uᵀ target U) / tr(Uᵀ (background + η I) U)`` over orthonormal U.

    Taking the last ratio as the next α is Newton's method: it only rises, and ends quadratically.
    """
    k = min(k, len(pencil.target))
    alpha, tolerance = 0.0, np.sqrt(np.finfo(pencil.target.dtype).eps)
    for _ in range(_MOST_STEPS if k else 0):
        vectors = pencil.solve(np.array([alpha]), k)[1][0]
        target, background = (
            max(float((product(vectors, covariance) * vectors).sum(dtype=np.float64)), 0)
            for covariance in (pencil.target, pencil.background)
        )
        previous, alpha = alpha, max(alpha, target / (background + ETA * k))
        if alpha <= previous * (1 + tolerance):
            break
    return alpha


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
