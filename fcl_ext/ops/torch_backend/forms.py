"""The ways to pose S_B u = v (S_W + reg I) u, as in csrc/cpu/fisher/form.h.

``reduce()`` gives a symmetric matrix K whose largest eigenvalues are the Fisher spectrum, with the
function that takes a derivative in K, which must commute with it, to the gradients of W and B, or
of the matrices that were given in place of S_W and S_B.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from fcl_ext.ops.torch_backend.linalg import Factor, diagonal, finite, gram, masked_eigh, mirrored
from fcl_ext.ops.torch_backend.rows import Factors

Pair = tuple[Tensor, Tensor]
Backward = Callable[[Tensor], Pair]


class Form:
    # Rows make K a sum of squares, so that a negative eigenvalue is rounding.
    least_value = 0.0

    def __init__(self, within: Tensor, ridge: float | Tensor, bounded: bool) -> None:
        self.ridge, self.bounded = ridge, bounded
        # Which problems of the batch can be trusted so far.
        self.valid = within.new_ones(within.shape[:-2], dtype=torch.bool)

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
        values = values.clamp_min(self.least_value)
        return values, lambda s: backward((vectors * s.unsqueeze(-2)) @ vectors.mT)


class PencilForm(Form):
    """With d × d matrices."""

    def moments(self) -> Pair:
        """S_W and S_B."""
        raise NotImplementedError

    def whitened(self) -> tuple[Factor, Tensor]:
        """The factor of S_W + reg I, and K."""
        raise NotImplementedError

    def backward_of_pencil(self, p: Tensor, q: Tensor, weight: Tensor | float = 1) -> Pair:
        """For a function with derivative weight p in S_B and -weight q in S_W."""
        raise NotImplementedError

    def reduce(self) -> tuple[Tensor, Backward]:
        factor, reduced = self.whitened()
        return reduced, lambda slope: self.backward_of_pencil(
            factor.unwhiten(slope), factor.unwhiten(slope @ reduced)
        )


class GivenForm(PencilForm):
    """Of any two symmetric matrices."""

    least_value = -torch.inf

    def __init__(self, between: Tensor, within: Tensor, reg: float, bounded: bool) -> None:
        super().__init__(within, reg, bounded)
        self.within, self.between = within, between
        # Even where an objective does without it, this shows that the pencil is definite.
        self.within_factor = self.factor(within, reg)

    def moments(self) -> Pair:
        return self.within, self.between

    def whitened(self) -> tuple[Factor, Tensor]:
        return self.within_factor, self.within_factor.whiten(self.between)

    def backward_of_pencil(self, p: Tensor, q: Tensor, weight: Tensor | float = 1) -> Pair:
        return mirrored(q) * -weight, mirrored(p) * weight


class FeatureForm(PencilForm):
    """Its matrices are sums over rows."""

    def __init__(self, factors: Factors, reg: float, bounded: bool) -> None:
        super().__init__(factors.within, reg / factors.scale, bounded)
        self.factors = factors

    def moments(self) -> Pair:
        return gram(self.factors.within), gram(self.factors.between)

    def whitened(self) -> tuple[Factor, Tensor]:
        factors = self.factors
        factor = self.factor(gram(factors.within), self.ridge)
        # Whitening BᵀB would leave noise in its null directions that can capture the margin.
        return factor, gram(factor.solve(factors.between.mT).mT)

    def backward_of_pencil(self, p: Tensor, q: Tensor, weight: Tensor | float = 1) -> Pair:
        return self.factors.within @ (-2 * weight * q), self.factors.between @ (2 * weight * p)


class RowSpanForm(Form):
    """With the ridge regression B = EᵀW + R, for which K = R Rᵀ / ridge + EᵀE cannot cancel."""

    def __init__(self, factors: Factors, reg: float, bounded: bool) -> None:
        super().__init__(factors.within, reg / factors.scale, bounded)
        self.factors = factors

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


def cheaper_form(factors: Factors, reg: float, bounded: bool) -> FeatureForm | RowSpanForm:
    rows, width = factors.within.shape[-2:]
    wide = 4 * width > 5 * rows and reg > 0
    return RowSpanForm(factors, reg, bounded) if wide else FeatureForm(factors, reg, bounded)
