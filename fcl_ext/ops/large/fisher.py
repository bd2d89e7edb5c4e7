"""The Fisher loss and spectrum where both rows and columns are many."""

import torch
from torch import Tensor

from fcl_ext._arguments import OBJECTIVES, compute_type
from fcl_ext._objectives import within_margin
from fcl_ext.ops.large.steps import (
    finish,
    finite,
    identity_like,
    inverse_factor,
    large_operator,
    masked_eigh,
    view_factors,
)


class _Reduced:
    """Two views as one symmetric ``matrix`` with their Fisher spectrum, and the way back."""

    def __init__(self, z1: Tensor, z2: Tensor, reg: float, normalize: bool) -> None:
        rows, columns = z1.shape[-2:]
        self.rank, self.ridge, self.wide = min(rows - 1, columns), reg * rows / 2, columns > rows
        self.views, self.norms = torch.stack([z1, z2]).double(), None
        if normalize:
            norms = torch.linalg.vector_norm(self.views, dim=-1, keepdim=True)
            self.norms = norms.masked_fill(norms == 0, torch.inf)
            self.views = self.views / self.norms
        self.w, b = view_factors(*self.views)
        w = self.w.mT if self.wide else self.w
        self.inverse, trusted = inverse_factor(w.mT @ w, self.ridge)
        if self.wide:
            self.coefficients = self.inverse.mT @ (self.inverse @ (self.w @ b.mT))
            self.residual = b - self.coefficients.mT @ self.w
            self.matrix = self.residual @ self.residual.mT / self.ridge
            self.matrix += self.coefficients.mT @ self.coefficients
        else:
            self.whitened = b @ self.inverse.mT
            self.matrix = self.whitened.mT @ self.whitened
        self.valid = trusted & finite(self.matrix)

    def spectrum(self) -> tuple[Tensor, Tensor]:
        values, vectors = masked_eigh(self.matrix, self.valid)
        return values[..., -self.rank :].clamp_min(0), vectors[..., -self.rank :]

    def gradients(self, slope: Tensor) -> tuple[Tensor, Tensor]:
        """Of the views, given that of ``matrix``, which must commute with it."""
        if self.wide:
            between = slope @ self.residual / self.ridge
            within = -self.coefficients @ between
        else:
            between = self.whitened @ (slope @ self.inverse)
            within = -self.w @ (self.inverse.mT @ (self.matrix @ slope) @ self.inverse)
        between = between - between.mean(-2, keepdim=True)
        both = torch.stack([between + within, between - within])
        if self.norms is not None:
            both = (both - self.views * (both * self.views).sum(-1, keepdim=True)) / self.norms
        return both[0], both[1]


def _from_spectrum(slopes: Tensor, vectors: Tensor) -> Tensor:
    return (vectors * slopes[..., None, :]) @ vectors.mT


def _objective_sum(problem: _Reduced, objective: str) -> tuple[Tensor, Tensor]:
    """The sum over all eigenvalues and its derivative, without an eigensolve."""
    matrix = problem.matrix
    if objective == "trace":
        return matrix.diagonal(dim1=-2, dim2=-1).sum(-1), identity_like(matrix)
    root, trusted = inverse_factor(matrix, 1)
    problem.valid &= trusted
    inverse = root.mT @ root
    if objective == "pillai":
        return (inverse * matrix).sum((-2, -1)), inverse @ inverse
    return -2 * root.diagonal(dim1=-2, dim2=-1).log().sum(-1), inverse


@large_operator("fisher_loss")
def _fisher_loss(
    z1: Tensor,
    z2: Tensor,
    reg: float,
    margin: float,
    objective: int,
    normalize: bool,
    average: bool,
    with_gradient: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    problem = _Reduced(z1, z2, reg, normalize)
    if OBJECTIVES[objective] == "margin":
        values, vectors = problem.spectrum()
        used = within_margin(values, torch.ones_like(values, dtype=torch.bool), margin).double()
        slopes = -used / used.sum(-1, keepdim=True) if average else -used
        loss, slope = (slopes * values).sum(-1), _from_spectrum(slopes, vectors)
    else:
        weight = -1 / problem.rank if average else -1
        loss, slope = (weight * each for each in _objective_sum(problem, OBJECTIVES[objective]))
    gradients = problem.gradients(slope) if with_gradient else (z1[..., :0, :], z2[..., :0, :])
    return finish(problem.valid, compute_type(z1), loss, *gradients)


@large_operator("fisher_spectrum")
def _fisher_spectrum(z1: Tensor, z2: Tensor, reg: float, normalize: bool) -> Tensor:
    problem = _Reduced(z1, z2, reg, normalize)
    return finish(problem.valid, compute_type(z1), problem.spectrum()[0])


@large_operator("fisher_spectrum_backward")
def _fisher_spectrum_backward(
    grad: Tensor, z1: Tensor, z2: Tensor, reg: float, normalize: bool
) -> tuple[Tensor, Tensor]:
    problem = _Reduced(z1, z2, reg, normalize)
    slope = _from_spectrum(grad.double(), problem.spectrum()[1])
    return finish(problem.valid, z1.dtype, *problem.gradients(slope))
