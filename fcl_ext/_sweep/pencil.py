"""A pair of covariance matrices, and the top eigenvectors of ``target - α background``."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, from_numpy

from fcl_ext._sweep.products import product

# A native call cannot be interrupted, so none is given much more than this many d³.
_WORK_PER_CALL = 3e10
# From this size on, a Cholesky factor for each of a few vectors beats one tridiagonal reduction.
_LEAST_DEFLATED_SIZE = 1500
_MOST_DEFLATED = 4


def top_eigenpairs(
    target: Tensor, background: Tensor, alphas: Tensor, k: int
) -> tuple[Tensor, Tensor]:
    """``fcl::cpca_sweep`` on checked CPU tensors."""
    if 1 < k <= _MOST_DEFLATED and len(target) >= _LEAST_DEFLATED_SIZE:
        parts = [_one_by_one(target, background, alpha, k) for alpha in alphas.split(1)]
    else:
        # Small matrices run further from the peak, and several vectors take a slower path.
        step = max(1, int(_WORK_PER_CALL / (len(target) + 50) ** 3 / (1 if k == 1 else 4)))
        if len(alphas) <= step:
            return torch.ops.fcl._cpca_sweep(target, background, alphas, k)
        parts = [
            torch.ops.fcl._cpca_sweep(target, background, some, k) for some in alphas.split(step)
        ]
    values, vectors = zip(*parts, strict=True)
    return torch.cat(values), torch.cat(vectors)


def _one_by_one(target: Tensor, background: Tensor, alpha: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Moves each eigenvalue found beneath all others, so that the next is the top."""
    pairs = [torch.ops.fcl._cpca_sweep(target, background, alpha, 1)]
    # NumPy's passes, unlike torch's, give the same bits for any number of threads.
    contrast, other = (np.tril(each.numpy()) for each in (target, background))
    sizes = [float(max(each.max(), -each.min())) for each in (contrast, other)]
    unit = sizes[0] + abs(float(alpha)) * sizes[1]
    for matrix, size, weight in (contrast, sizes[0], 1), (other, sizes[1], float(alpha)):
        matrix /= size or 1
        matrix *= weight * size / (unit or 1)
    contrast -= other
    # The lower triangle's Frobenius norm, times √2, bounds every eigenvalue.
    bottom = -2 * float(np.sqrt(np.einsum("ij,ij->", contrast, contrast))) or -1.0
    top, rng = float(pairs[0][0]) / (unit or 1), np.random.default_rng(0)
    while len(pairs) < k:
        found = pairs[-1][1].numpy().ravel()
        contrast += np.outer((bottom - top) * found, found, out=other)
        # The solver's start has nothing along the other copies of an eigenvalue that it has found
        # once. Flipping coordinates gives it a new start.
        signs = rng.choice(np.array([-1, 1], contrast.dtype), len(contrast))
        flipped = from_numpy(np.multiply(np.outer(signs, signs, out=other), contrast, out=other))
        value, vector = torch.ops.fcl._cpca_sweep(flipped, flipped, 0 * alpha, 1)
        vector *= from_numpy(signs)
        vector *= vector.flatten()[vector.abs().argmax()].sign()
        top = float(value)
        pairs.append((value.double().mul(unit).to(value.dtype), vector))
    values, vectors = (torch.cat(each, dim=1) for each in zip(*pairs, strict=True))
    order = values[0].argsort(descending=True, stable=True)  # Rounding may swap tied values.
    return values[:, order], vectors[:, order]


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
        return values, self._loadings(vectors)

    def ratios(self, ridges: NDArray, k: int) -> tuple[NDArray, NDArray]:
        """As ``sweep``, for the problems ``target u = λ (background + ridge I) u``."""
        size, dtype = len(self.target), self.target.dtype
        values, vectors = np.zeros((len(ridges), k), dtype), np.zeros((len(ridges), k, size), dtype)
        found, pair = min(k, size), (from_numpy(self.target), from_numpy(self.background))
        for at, ridge in enumerate(ridges.tolist() if found else ()):
            every_value, every_vector = torch.ops.fcl.generalized_eigh(*pair, ridge)
            top = every_vector[:, -found:].T.flip(0).double()
            values[at, :found] = every_value[-found:].flip(0).numpy()
            vectors[at, :found] = (top / top.norm(dim=1, keepdim=True)).numpy()
        return values, self._loadings(vectors)

    def variances(self, loadings: NDArray) -> NDArray:
        """[2, k]: the target's and the background's variance along each of [k, d] loadings."""
        vectors = np.ascontiguousarray(loadings[:, self.varies])
        if not vectors.size:
            return np.zeros((2, len(loadings)))
        if self.basis is not None:
            vectors = product(vectors, self.basis)
        along = [product(vectors, each) * vectors for each in (self.target, self.background)]
        return np.sum(along, axis=2, dtype=np.float64).clip(0)

    def total_variances(self) -> NDArray:
        """[2]: the target's and the background's, over all columns that take part."""
        return np.array([each.trace(dtype=np.float64) for each in (self.target, self.background)])

    def _loadings(self, vectors: NDArray) -> NDArray:
        q, k, size = vectors.shape
        vectors = vectors.reshape(q * k, size)
        if self.basis is not None:
            vectors = product(vectors, self.basis.T)
        loadings = np.zeros((q * k, len(self.varies)), vectors.dtype)
        loadings[:, self.varies] = vectors
        largest = loadings[np.arange(q * k), np.abs(loadings).argmax(axis=1)]
        loadings[largest < 0] *= -1
        return loadings.reshape(q, k, -1) + 0  # Adding 0 clears the sign of a zero.
