"""Components with at most a given number of features, as sparse cPCA has (Boileau et al., 2020).

This is a truncated iteration from the dense component. Each step trades the features that add least
for those that promise most, solves the problem on them exactly, and keeps the trade if it gains.
"""

from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from fcl_ext.contrast._sweep.pencils.base import Pencil, signed, variances

_MOST_STEPS = 30
_COLUMNS_AT_ONCE = 64


class _Quotient(NamedTuple):
    """``uᵀ M u / uᵀ N u``: of ``target - α background`` and I, or of the target and
    ``background + ridge I``. M is lowered by ``lowering.T @ lowering``."""

    pencil: Pencil
    alpha: float
    ridge: float
    lowering: NDArray  # [j, d]

    def multiply(self, vectors: NDArray) -> NDArray:
        """[2, b, d]: the products with M and with N."""
        lowered = vectors @ self.lowering.T @ self.lowering
        return self._combine(self.pencil.multiply(vectors), vectors, lowered)

    def diagonals(self) -> NDArray:
        ones = np.ones(len(self.pencil.varies))
        return self._combine(self.pencil.diagonals(), ones, (self.lowering**2).sum(axis=0))

    def block(self, rows: NDArray, columns: NDArray) -> NDArray:
        """[2, rows, columns] of M and of N."""
        parts = []
        for start in range(0, len(rows), _COLUMNS_AT_ONCE):
            some = rows[start : start + _COLUMNS_AT_ONCE]
            units = (some[:, None] == np.arange(len(self.pencil.varies))).astype(float)
            parts.append(self.multiply(units)[:, :, columns])
        return np.concatenate(parts, axis=1)

    def lowered(self, vectors: NDArray, level: float) -> "_Quotient":
        """With the quotient of each of these vectors brought down to ``level``, or further."""
        products = self.multiply(vectors)
        above, below = np.einsum("skd,kd->sk", products, vectors)
        drops = (above / below - level).clip(0)
        return self._replace(lowering=np.sqrt(drops / below)[:, None] * products[1])

    def _combine(self, sides: NDArray, identity: NDArray, lowered: NDArray) -> NDArray:
        target, background = sides.astype(float)
        if self.ridge:
            return np.stack([target - lowered, background + self.ridge * identity])
        return np.stack([target - self.alpha * background - lowered, identity])


def with_few_features(
    pencil: Pencil, values: NDArray, loadings: NDArray, most: int, alpha: float, ridge: float = 0
) -> tuple[NDArray, NDArray]:
    """The sparse counterparts of top eigenvalues [k] and loadings [k, d], in descending order."""
    if most >= pencil.varies.sum():
        return values, loadings
    plain = _Quotient(pencil, alpha, ridge, loadings[:0].astype(float))
    dense = loadings[loadings.any(axis=1)].astype(float)
    spreads = values if ridge else np.dot([1, alpha], variances(pencil, loadings))
    sparse = np.zeros_like(loadings)
    for at, start in enumerate(dense):
        # The earlier components are lowered beneath this one: the sparse ones so that it does not
        # repeat them, and the dense ones so that it does not take more of their features.
        earlier = np.vstack([dense[:at], sparse[:at]])
        lowered = plain.lowered(earlier, values[at] - spreads[at]) if at else plain
        above, below = lowered.diagonals()
        # With few rows the dense component is mostly noise, and single features are a better guide.
        guides = np.abs(start), above / np.where(below > 0, below, 1)
        sparse[at] = max((_climb(lowered, guide, most) for guide in guides), key=itemgetter(0))[1]
    above, below = np.einsum("skd,kd->sk", plain.multiply(sparse), sparse)
    found = (above / np.where(below > 0, below, 1)).astype(values.dtype)
    order = np.argsort(np.where(sparse.any(axis=1), -found, np.inf), kind="stable")
    return found[order], signed(sparse[order])


def clusters_with_few_features(
    pencils: Sequence[Pencil],
    offsets: NDArray,
    alphas: NDArray,
    values: NDArray,
    components: NDArray,
    most: int,
) -> tuple[NDArray, NDArray]:
    """Each cluster's eigenvalue and component with at most this many features."""
    pairs = [
        with_few_features(pencil, value[None], component[None], most, alpha)
        for pencil, alpha, value, component in zip(pencils, alphas, values, components, strict=True)
    ]
    values, components = map(np.concatenate, zip(*pairs, strict=True))
    components[np.einsum("cd,cd->c", components, offsets) < 0] *= -1
    return values, components + 0


def _climb(quotient: _Quotient, guide: NDArray, most: int) -> tuple[float, NDArray]:
    """A quotient and its vector, from the features with the greatest ``guide``."""
    varies, diagonals = quotient.pencil.varies, quotient.diagonals()
    support = np.argsort(np.where(varies, -guide, np.inf), kind="stable")[:most]
    block = quotient.block(support, support)
    value, entries = _top(block)
    for step in range(_MOST_STEPS + 1):
        vector = np.zeros(len(guide))
        vector[support] = entries
        if step == _MOST_STEPS:
            break
        above, below = quotient.multiply(vector[None])[:, 0]
        # To second order, what each feature would add by itself, and what each would take away.
        curvatures = value * diagonals[1] - diagonals[0]
        least = 1e-6 * (np.abs(diagonals[0]) + abs(value) * diagonals[1]).max() or 1
        gains = (above - value * below) ** 2 / curvatures.clip(least)
        gains[~varies] = gains[support] = -1
        entering = np.argsort(-gains, kind="stable")[: min(most, 16, varies.sum() - most)]
        staying = np.argsort(-(entries**2) * curvatures[support], kind="stable")

        union = np.r_[support, entering]
        border = quotient.block(entering, union)
        extended = np.block([[block, border[:, :, :most].swapaxes(1, 2)], [border]])
        for count in sorted({-(-len(entering) // 2**halvings) for halvings in range(5)})[::-1]:
            kept = np.r_[staying[: most - count], most + np.arange(count)]
            trial = extended[:, kept[:, None], kept]
            if (result := _top(trial))[0] > value + 1e-6 * abs(value):
                (value, entries), support, block = result, union[kept], trial
                break
        else:
            break
    return value, vector / np.linalg.norm(vector)


def _top(block: NDArray) -> tuple[float, NDArray]:
    values, vectors = scipy.linalg.eigh(*block, subset_by_index=[block.shape[1] - 1] * 2)
    return float(values[0]), vectors[:, 0]
