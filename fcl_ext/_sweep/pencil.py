"""A pair of covariance matrices, and the top eigenvectors of ``target - α background``."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, from_numpy

from fcl_ext._sweep.products import product

# A native call cannot be interrupted, so none is given much more than this many d³.
_WORK_PER_CALL = 1e11


def top_eigenpairs(
    target: Tensor, background: Tensor, alphas: Tensor, k: int
) -> tuple[Tensor, Tensor]:
    """``fcl::cpca_sweep`` on checked CPU tensors."""
    # Small matrices run further from the processor's peak, and several vectors take a slower path.
    step = max(2, int(_WORK_PER_CALL / (len(target) + 50) ** 3 / (1 if k == 1 else 4)))
    if len(alphas) <= step:
        return torch.ops.fcl._cpca_sweep(target, background, alphas, k)
    parts = [torch.ops.fcl._cpca_sweep(target, background, some, k) for some in alphas.split(step)]
    values, vectors = zip(*parts, strict=True)
    return torch.cat(values), torch.cat(vectors)


class Pencil(NamedTuple):
    """The covariances of the standardised columns that vary, or of coordinates in a basis."""

    target: NDArray  # [r, r]
    background: NDArray  # [r, r]
    varies: NDArray  # [d] bool
    basis: NDArray | None = None  # [r, varying columns], orthonormal rows

    def solve(self, alphas: NDArray, k: int) -> tuple[NDArray, NDArray]:
        """Eigenvalues [q, k] and eigenvectors [q, k, r]. Those beyond the r-th are zero."""
        size, dtype = len(self.target), self.target.dtype
        values, vectors = np.zeros((len(alphas), k), dtype), np.zeros((len(alphas), k, size), dtype)
        if found := min(k, size):
            target, background = from_numpy(self.target), from_numpy(self.background)
            top_values, top_vectors = top_eigenpairs(target, background, from_numpy(alphas), found)
            values[:, :found], vectors[:, :found] = top_values.numpy(), top_vectors.numpy()
        return values, vectors

    def sweep(self, alphas: NDArray, k: int) -> tuple[NDArray, NDArray]:
        """Eigenvalues [q, k] and loadings [q, k, d], each with its largest entry positive."""
        values, vectors = self.solve(alphas, k)
        vectors = vectors.reshape(values.size, len(self.target))
        if self.basis is not None:
            vectors = product(vectors, self.basis.T)
            largest = np.take_along_axis(vectors, np.abs(vectors).argmax(axis=1)[:, None], axis=1)
            vectors[largest[:, 0] < 0] *= -1
        loadings = np.zeros((values.size, len(self.varies)), vectors.dtype)
        loadings[:, self.varies] = vectors
        return values, loadings.reshape(len(alphas), k, -1)
