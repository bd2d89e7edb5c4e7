"""A growing orthonormal basis, with a pencil's products and its restriction to that basis."""

import numpy as np
from numpy.typing import NDArray

from fcl_ext.contrast._sweep.products import product
from fcl_ext.contrast._sweep.solvers.rules import Space
from fcl_ext.contrast._sweep.solvers.steps import Steps


class Basis:
    def __init__(self, space: Space, capacity: int) -> None:
        self._dimension = int(space.varies.sum())
        self.size, self.capacity = 0, min(capacity, self._dimension)
        # Each vector is followed by its products with the target and with the background.
        self._store = np.empty((self.capacity, 3, len(space.varies)), space.diagonals.dtype)
        self._restricted = np.empty((2, self.capacity, self.capacity))
        self.norms = np.zeros(2)  # lower bounds on the target's and the background's

    @property
    def is_complete(self) -> bool:
        return self.size == self._dimension

    def lacks_room_for(self, count: int) -> bool:
        return self.capacity < min(self.size + count, self._dimension)

    @property
    def pencil(self) -> NDArray:
        """[2, m, m] in float64."""
        return self._restricted[:, : self.size, : self.size].copy()

    def combine(self, coefficients: NDArray) -> NDArray:
        """Vectors, [b, r], from their coefficients, [b, m]."""
        return product(coefficients.astype(self._store.dtype), self._store[: self.size, 0].T)

    def mix(self, coefficients: NDArray, weights: NDArray) -> NDArray:
        """Those vectors and their two products, added up with weights, [b, 3]."""
        factors = (coefficients[:, :, None] * weights[:, None]).astype(self._store.dtype)
        store = self._store[: self.size].reshape(3 * self.size, -1)
        return product(factors.reshape(len(factors), -1), store.T)

    def extend(self, directions: NDArray) -> Steps[int]:
        """Adds what is new in ``directions``, which it overwrites, and returns how many that is."""
        block = self._orthonormalised(directions)[: self.capacity - self.size]
        if len(block):
            old, self.size = self.size, self.size + len(block)
            self._store[old : self.size, 0] = block
            self._store[old : self.size, 1:] = (yield block).swapaxes(0, 1)
            self._restrict(old)
        return len(block)

    def shrink(self, coefficients: NDArray) -> None:
        """Keeps only the vectors with these orthonormal coefficients."""
        store = self._store[: self.size].reshape(self.size, -1)
        kept = product(coefficients.astype(store.dtype), store.T)
        self.size = len(kept)
        self._store[: self.size] = kept.reshape(self.size, 3, -1)
        # Formed again, so that it stays true to the rounded vectors.
        self._restrict(0)

    def _restrict(self, old: int) -> None:
        size, store = self.size, self._store
        for side, matrix in enumerate(self._restricted):
            new = product(store[:size, 0], store[old:size, 1 + side]).astype(np.float64)
            new[old:] = (new[old:] + new[old:].T) / 2
            matrix[:size, old:size], matrix[old:size, :size] = new, new.T
            self.norms[side] = max(self.norms[side], np.linalg.norm(new, axis=0).max())

    def _orthonormalised(self, block: NDArray) -> NDArray:
        vectors, epsilon = self._store[: self.size, 0], float(np.finfo(block.dtype).eps)
        block /= np.abs(block).max(axis=1, keepdims=True).clip(np.finfo(block.dtype).tiny)
        lengths = np.sqrt(np.einsum("br,br->b", block, block)).clip(1)
        for _ in range(4):
            if self.size:
                block -= product(product(block, vectors), vectors.T)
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
