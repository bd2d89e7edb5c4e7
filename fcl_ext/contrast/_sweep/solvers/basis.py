"""A growing orthonormal basis, with a pencil's products and its restriction to that basis."""

import numpy as np
from numpy.typing import NDArray

from fcl_ext.contrast._sweep.products import eigh, product
from fcl_ext.contrast._sweep.solvers.rules import Space
from fcl_ext.contrast._sweep.solvers.steps import Steps


class Basis:
    def __init__(self, space: Space, capacity: int) -> None:
        self._dimension, self._diagonals = int(space.varies.sum()), space.diagonals
        self.size, self.capacity = 0, min(capacity, self._dimension)
        self._store = np.empty((self.capacity, 3, len(space.varies)), space.diagonals.dtype)
        self._restricted = np.empty((2, self.capacity, self.capacity))
        self._terms = np.empty((2, self.capacity))
        # Lower bounds on the target's and the background's.
        self.norms = space.diagonals.max(axis=1).astype(float)

    @property
    def is_complete(self) -> bool:
        return self.size == self._dimension

    def lacks_room_for(self, count: int) -> bool:
        return self.capacity < min(self.size + count, self._dimension)

    @property
    def store(self) -> NDArray:
        """[m, 3, r]: each vector, and its products with the target and with the background."""
        return self._store[: self.size]

    @property
    def pencil(self) -> NDArray:
        """[2, m, m] in float64."""
        return self._restricted[:, : self.size, : self.size].copy()

    @property
    def magnitudes(self) -> NDArray:
        """[2, m]: what each vector's two variances were summed from, and so are rounded at."""
        variances = self._restricted.diagonal(axis1=1, axis2=2)[:, : self.size]
        return np.maximum(self._terms[:, : self.size], variances)

    @property
    def spiked_sides(self) -> NDArray:
        """Where one direction, such as an outlying row's, makes up much of many columns."""
        least = np.maximum(self._diagonals.sum(axis=1) / 4, 2 * self._diagonals.max(axis=1))
        return np.flatnonzero(self.norms > least)

    def without_spikes(self, space: Space) -> Space:
        """For preconditioning: once the basis holds a spike, only what is left matters."""
        diagonals = space.diagonals.copy()
        for side in self.spiked_sides:
            own = diagonals[side]
            values, axes = eigh(self._restricted[side, : self.size, : self.size])
            if (spikes := values > own.sum() / 16).any():
                factors = (axes[:, spikes] / np.sqrt(values[spikes])).T.astype(own.dtype)
                explained = np.square(product(factors, self.store[:, 1 + side].T)).sum(axis=0)
                own[:] = np.maximum(own - explained, 1e3 * np.finfo(own.dtype).eps * own)
        return space._replace(diagonals=diagonals)

    def combine(self, coefficients: NDArray) -> NDArray:
        """Vectors, [b, r], from their coefficients, [b, m]."""
        return product(coefficients.astype(self._store.dtype), self.store[:, 0].T)

    def mix(self, coefficients: NDArray, weights: NDArray) -> NDArray:
        """Those vectors and their two products, added up with weights, [b, 3]."""
        factors = (coefficients[:, :, None] * weights[:, None]).astype(self._store.dtype)
        return product(factors.reshape(len(factors), -1), self.store.reshape(3 * self.size, -1).T)

    def meet(self, vectors: NDArray) -> NDArray:
        """[b, m, 3]: the inner products of vectors, [b, r], with the store."""
        inner = product(self.store.reshape(3 * self.size, -1), vectors)
        return inner.T.reshape(len(vectors), self.size, 3).astype(float)

    def extend(self, directions: NDArray) -> Steps[int]:
        """Adds what is new in ``directions``, which it overwrites, and returns how many that is."""
        block = self._orthonormalised(directions)[: self.capacity - self.size]
        if len(block):
            self.adopt(block, (yield block))
        return len(block)

    def adopt(self, block: NDArray, products: NDArray) -> None:
        """Adds vectors that are orthonormal and beside the basis, with their products."""
        old, self.size = self.size, self.size + len(block)
        self._store[old : self.size, 0] = block
        self._store[old : self.size, 1:] = products.swapaxes(0, 1)
        self._restrict(old)

    def shrink(self, coefficients: NDArray) -> None:
        """Keeps only the vectors with these orthonormal coefficients."""
        store = self.store.reshape(self.size, -1)
        kept = product(coefficients.astype(store.dtype), store.T)
        self.size = len(kept)
        self._store[: self.size] = kept.reshape(self.size, 3, -1)
        # Formed again, so that it stays true to the rounded vectors.
        self._restrict(0)

    def _restrict(self, old: int) -> None:
        size, store = self.size, self._store
        images = store[old:size, 1:].reshape(2 * (size - old), -1)
        both = product(store[:size, 0], images).astype(float).reshape(size, -1, 2)
        for side, matrix in enumerate(self._restricted):
            new = both[:, :, side]
            new[old:] = (new[old:] + new[old:].T) / 2
            matrix[:size, old:size], matrix[old:size, :size] = new, new.T
        self._terms[:, old:size] = product(np.square(store[old:size, 0]), self._diagonals).T
        # |Cv|² / vᵀCv is near the norm even if v has little of the widest direction.
        squares = np.einsum("br,br->b", images, images).reshape(-1, 2).T
        variances = self._restricted.diagonal(axis1=1, axis2=2)[:, old:size]
        variances = np.maximum(
            variances, 1e3 * np.finfo(store.dtype).eps * self._terms[:, old:size]
        )
        bounds = squares / np.where(variances > 0, variances, np.inf)
        self.norms = np.maximum(
            self.norms, bounds.max(axis=1).clip(max=self._diagonals.sum(axis=1))
        )

    def _orthonormalised(self, block: NDArray) -> NDArray:
        vectors, epsilon = self.store[:, 0], float(np.finfo(block.dtype).eps)
        block /= np.abs(block).max(axis=1, keepdims=True).clip(np.finfo(block.dtype).tiny)
        lengths = np.sqrt(np.einsum("br,br->b", block, block)).clip(1)
        for _ in range(4):
            if self.size:
                block -= product(product(vectors, block).T, vectors.T)
            gram = product(block, block).astype(np.float64) / np.outer(lengths, lengths)
            values, axes = np.linalg.eigh(gram)
            # The Gram matrix resolves no less than this; and below ε only rounding is left.
            new = np.flatnonzero(values > 64 * epsilon * max(values[-1], 64 * epsilon))[::-1]
            if not len(new):
                return block[:0]
            factors = axes[:, new].T / np.sqrt(values[new, None]) / lengths
            block, lengths = product(factors.astype(block.dtype), block.T), np.ones(len(new))
            if values[new[-1]] > 0.25:
                break
        return block
