"""Synthetic single-cell counts of any size, with a few real programmes."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

_BLOCK_ROWS = 1000
_SHARED, _OWN, _PROGRAMME_GENES = 6, 3, 150


def cells(
    rows: int, genes: int = 20_000, clusters: int = 20, density: float = 0.03, seed: int = 0
) -> tuple[sparse.csr_array, NDArray]:
    """Log-normalised counts in float32, and each row's cluster.

    Genes' rates are log-normal. Every cluster has marker genes, six programmes vary in all rows,
    and three more only in the first half of the rows, which is cPCA's target.
    """
    rng = np.random.default_rng(seed)
    rates = rng.lognormal(0, 1.5, genes)
    rates /= rates.sum()
    effects = np.zeros((clusters + _SHARED + _OWN, genes), np.float32)
    for effect in effects:
        effect[
            rng.choice(genes, _PROGRAMME_GENES, replace=False, p=rates**0.5 / (rates**0.5).sum())
        ] = 1
    depth = min(
        np.geomspace(10, 1e5, 400), key=lambda n: abs(1 - np.exp(-n * rates).mean() - density)
    )
    # A count comes from the common rates, or from those of one programme's genes.
    sources = np.vstack([rates, effects * rates])
    shares = sources.sum(axis=1)
    ladders = np.cumsum(sources / shares[:, None], axis=1)
    labels, blocks = rng.integers(clusters, size=rows), []
    for start in range(0, rows, _BLOCK_ROWS):
        own = labels[start : start + _BLOCK_ROWS]
        activity = np.zeros((len(own), len(sources)))
        activity[:, 0] = 1
        activity[np.arange(len(own)), 1 + own] = 3
        activity[:, -_SHARED - _OWN :] = 1.5 * rng.exponential(size=(len(own), _SHARED + _OWN))
        activity[:, -_OWN:] *= (start + np.arange(len(own)) < rows // 2)[:, None] * [1.5, 1.2, 1]
        counts = rng.poisson(activity * (depth / (activity @ shares))[:, None] * shares)
        cell = np.concatenate([np.repeat(np.arange(len(own)), each) for each in counts.T])
        gene = np.concatenate(
            [
                np.searchsorted(ladder, rng.random(n))
                for ladder, n in zip(ladders, counts.sum(0), strict=True)
            ]
        )
        places = cell.astype(np.int32), gene.clip(max=genes - 1).astype(np.int32)
        block = sparse.csr_array((np.ones(len(cell), np.float32), places), (len(own), genes))
        block.data *= np.repeat(1e4 / block.sum(axis=1), np.diff(block.indptr))
        blocks.append(block.log1p())
    return sparse.vstack(blocks, format="csr"), labels
