"""The two ways to pose S_B u = v (S_W + reg I) u, as in csrc/cpu/fisher/form.h.

``reduce()`` gives a symmetric matrix K whose largest eigenvalues are the Fisher spectrum, with the
function that takes a derivative in K, which must commute with it, to the gradients of W and B.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from fcl_ext.ops.torch_backend.linalg import Factor, diagonal, finite, gram, masked_eigh
from fcl_ext.ops.torch_backend.rows import Factors

Pair = tuple[Tensor, Tensor]
Backward = Callable[[Tensor], Pair]


class Form:
    def __init__(self, factors: Factors, reg: float, bounded: bool) -> None:
        self.factors, self.bounded, self.ridge = factors, bounded, reg / factors.scale
        rows = factors.rows
        # Which problems of the batch can be trusted so far.
        self.valid = rows.new_ones(rows.shape[:-3], dtype=torch.bool)

    def factor(self, matrix: Tensor, shift: float | Tensor) -> Factor:
        factor = Factor(matrix, shift, self.bounded)
        self.valid &= factor.trusted
        return factor

    def reduce(self) -> tuple[Tensor, Backward]:
        raise NotImplementedError

    def eigenpairs(self) -> tuple[Tensor, Callable[[Tensor], Pair]]:
        """K's eigenvalues, and the way back from a derivative in each."""
        reduced, backward = self.reduce()
        self.valid &= finite(reduced)
        values, vectors = masked_eigh(reduced, self.valid)
        # K is a sum of squares, so a negative eigenvalue is rounding.
        return values.clamp_min(0), lambda s: backward((vectors * s.unsqueeze(-2)) @ vectors.mT)


class FeatureForm(Form):
    """With d × d matrices, which are sums over rows and so over ranks."""

    def moments(self) -> Pair:
        both = gram(self.factors.within), gram(self.factors.between)
        if not self.factors.across_ranks:
            return both
        within, between = self.factors.total(torch.stack(both))
        return within, between

    def backward_of_pencil(self, p: Tensor, q: Tensor, weight: Tensor | float = 1) -> Pair:
        """For a function with derivative weight p in BᵀB and -weight q in WᵀW."""
        return self.factors.within @ (-2 * weight * q), self.factors.between @ (2 * weight * p)

    def reduce(self) -> tuple[Tensor, Backward]:
        factors = self.factors
        factor = self.factor(factors.total(gram(factors.within)), self.ridge)
        # Whitening BᵀB would leave noise in its null directions that can capture the margin.
        reduced = factors.total(gram(factor.solve(factors.between.mT).mT))
        return reduced, lambda slope: self.backward_of_pencil(
            factor.unwhiten(slope), factor.unwhiten(slope @ reduced)
        )


class RowSpanForm(Form):
    """With the ridge regression B = EᵀW + R, for which K = R Rᵀ / ridge + EᵀE cannot cancel."""

    def reduce(self) -> tuple[Tensor, Backward]:
        w, b, sizes = self.factors.within, self.factors.between, self.factors.sizes
        # Centring left B a null direction, which a reflection turns into its first row.
        weights = (sizes / len(sizes)).sqrt()
        others, shares = weights[1:], weights[1:] / (1 + weights[0])
        b = torch.addcmul(b[..., 1:, :], shares, b[..., :1, :], value=-1)

        factor = self.factor(self.factors.within_row_products(), self.ridge)
        coefficients = factor.solve_transposed(factor.solve(w @ b.mT))
        residual = b.sub_(coefficients.mT @ w)
        reduced = gram(residual.mT).div_(self.ridge).add_(gram(coefficients))
        self.valid &= diagonal(reduced).isfinite().all(-1)

        def backward(slope: Tensor) -> Pair:
            slope = slope * (2 / self.ridge)
            first = -(others.mT @ slope)
            reflected = torch.cat([first, torch.addcmul(slope, shares, first)], -2)
            return -(coefficients @ slope) @ residual, reflected @ residual

        return reduced, backward


def cheaper_form(factors: Factors, reg: float, bounded: bool) -> Form:
    rows, width = factors.within.shape[-2:]
    wide = 4 * width > 5 * rows and reg > 0 and not factors.across_ranks
    return (RowSpanForm if wide else FeatureForm)(factors, reg, bounded)
