"""Finds clusters in a table that has no labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.cluster import DBSCAN, KMeans
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE
from sklearn.metrics import silhouette_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from fcl_ext._common.matrices import Matrix, dense, is_sparse
from fcl_ext._common.memory import require_memory

MAX_TSNE_ROWS = 20_000
_MOST_FOUND = 12  # clusters, unless the user asks for more
_SILHOUETTE_ROWS = 2000
_SPARSE_COMPONENTS = 50  # as single-cell studies take before they cluster


@dataclass
class Clustering:
    labels: np.ndarray  # 0 is the largest cluster, -1 noise
    points: np.ndarray  # [rows, 2], to draw
    settings: dict[str, Any]
    description: str


def find_clusters(
    values: Matrix, method: str, count: int | None, eps: float | None, scale: bool, seed: int
) -> Clustering:
    """Without `count` or `eps`, the silhouette chooses."""
    rows, features = values.shape
    if rows < 10:
        raise ValueError(f"finding clusters takes at least 10 rows, got {rows}")
    if method == "tsne" and rows > MAX_TSNE_ROWS:
        raise ValueError(
            f"t-SNE is limited to {MAX_TSNE_ROWS:,} rows, got {rows:,}; use --cluster kmeans"
        )
    job = f"clustering {rows:,} rows × {features:,} features"
    advice = "choose fewer columns with --columns or --top-features, or fewer rows"
    if is_sparse(values) and min(rows, features) > _SPARSE_COMPONENTS:
        require_memory(32 * (values.size + rows * _SPARSE_COMPONENTS), job, advice)
        scaled = StandardScaler(with_mean=False, with_std=scale).fit_transform(values)
        reduction = PCA(_SPARSE_COMPONENTS, svd_solver="arpack", tol=1e-2, random_state=seed)
        points = reduction.fit_transform(scaled).astype(float)
    else:
        require_memory(32 * rows * features, job, advice)
        points = StandardScaler(with_std=scale).fit_transform(
            dense(values).astype(float, copy=False)
        )
    if features == 1:
        points = np.c_[points, np.zeros(rows)]
    if method == "tsne":
        return _tsne_dbscan(points, count, eps, seed)
    return _kmeans(points, count, seed)


def _tsne_dbscan(points: np.ndarray, count: int | None, eps: float | None, seed: int) -> Clustering:
    rows = len(points)
    perplexity = min(30.0, (rows - 1) / 3)
    plane = TSNE(perplexity=perplexity, random_state=seed).fit_transform(points).astype(float)
    neighbours = int(np.clip(rows // 100, 5, 50))
    radii = [eps]
    if eps is None:
        reach = NearestNeighbors(n_neighbors=neighbours).fit(plane).kneighbors(plane)[0][:, -1]
        typical = np.median(reach[reach > 0]) if reach.any() else 1.0
        # Rounded, so that the value in the report gives these clusters again.
        radii = [float(f"{radius:.3g}") for radius in typical * np.geomspace(0.7, 4, 100)]
    trials = {r: DBSCAN(r, min_samples=neighbours).fit_predict(plane) for r in radii}

    found = {radius: labels.max() + 1 for radius, labels in trials.items()}
    least, most = (count, count) if count else (2, rows if eps else _MOST_FOUND)
    usable = [radius for radius in radii if least <= found[radius] <= most]
    if not usable:
        counts = " or ".join(map(str, sorted(set(found.values()))))
        raise ValueError(
            f"the number of clusters that DBSCAN finds in the t-SNE map is {counts}, not "
            f"{count or ('2 or more' if eps else f'2 to {most}')}; "
            "give another --clusters or --eps, or use --cluster kmeans"
        )
    eps = max(usable, key=lambda radius: _quality(plane, trials[radius], seed))
    settings = {"perplexity": perplexity, "eps": eps, "min_samples": neighbours, "seed": seed}
    description = (
        "A t-SNE map of the rows, with the clusters that DBSCAN finds in it; grey is noise."
    )
    return Clustering(_by_size(trials[eps]), plane, {"cluster": "tsne", **settings}, description)


def _kmeans(points: np.ndarray, count: int | None, seed: int) -> Clustering:
    rows = len(points)
    if count and count > rows // 2:
        raise ValueError(f"--clusters can be at most half of the {rows:,} rows, got {count:,}")
    if count and count > (distinct := len({row.tobytes() for row in points})):
        raise ValueError(f"--clusters is {count:,}, but only {distinct:,} rows differ")
    if count is None:
        sample = np.random.default_rng(seed).permutation(rows)[: 5 * _SILHOUETTE_ROWS]
        subset = points[sample]
        most = min(_MOST_FOUND, rows // 5, len(np.unique(subset, axis=0)))
        count = max(
            range(2, max(most, 2) + 1),
            key=lambda k: _quality(subset, _k_labels(subset, k, seed), seed),
        )
    plane = PCA(2, random_state=seed).fit_transform(points)
    settings = {"cluster": "kmeans", "clusters": count, "seed": seed}
    description = "The k-means clusters, drawn on the first two principal components."
    return Clustering(_by_size(_k_labels(points, count, seed)), plane, settings, description)


def _k_labels(points: np.ndarray, count: int, seed: int) -> np.ndarray:
    return KMeans(count, n_init=4, random_state=seed).fit_predict(points)


def _quality(points: np.ndarray, labels: np.ndarray, seed: int) -> float:
    """The mean silhouette, in which a row left as noise scores 0."""
    members = np.random.default_rng(seed).permutation(np.flatnonzero(labels >= 0))
    sample = members[:_SILHOUETTE_ROWS]
    if not 1 < len(np.unique(labels[sample])) < len(sample):
        return -1.0
    return float(silhouette_score(points[sample], labels[sample])) * len(members) / len(labels)


def _by_size(labels: np.ndarray) -> np.ndarray:
    order = np.argsort(-np.bincount(labels[labels >= 0]), kind="stable")
    return np.append(np.argsort(order), -1)[labels]
