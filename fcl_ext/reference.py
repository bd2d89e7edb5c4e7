"""The operators' mathematics in plain PyTorch.

This is the definition that the back ends are tested against. It also gives the operators their
forward mode and their derivatives after the first.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.linalg import cholesky, eigvalsh, solve_triangular

from fcl_ext import _arguments as arguments
from fcl_ext._precision import without_autocast
from fcl_ext._steps import binary_scales, row_lengths, within_margin

__all__ = ["class_scatter", "fisher_loss", "fisher_spectrum", "generalized_eigh", "scatter"]


def scatter(z1: Tensor, z2: Tensor) -> tuple[Tensor, Tensor]:
    """The within- and between-class scatter ``[*, d, d]`` of two views ``[*, n, d]``."""
    with without_autocast(z1.device):
        w, b = _scatter_factors((z1, z2), None, normalize=False)
        return w.mT @ w, b.mT @ b


def class_scatter(
    z: Tensor, labels: Tensor, num_classes: int | None = None
) -> tuple[Tensor, Tensor]:
    """The within- and between-class scatter ``[*, d, d]`` of rows ``[*, N, d]`` with N labels."""
    arguments.check_labelled(z, labels, num_classes)
    with without_autocast(z.device):
        z, labels = z.to(arguments.compute_type(z)), labels.long()
        z = z - z.mean(-2, keepdim=True)
        sizes = torch.bincount(labels, minlength=num_classes or 0)[:, None]
        sums = z.new_zeros(*z.shape[:-2], num_classes or len(sizes), z.shape[-1])
        means = sums.index_add(-2, labels, z) / sizes.clamp_min(1)
        deviations, scale = z - means[..., labels, :], 2 / len(labels)
        return scale * deviations.mT @ deviations, scale * means.mT @ (sizes * means)


def generalized_eigh(a: Tensor, b: Tensor, reg: float = 0.0) -> tuple[Tensor, Tensor]:
    """Solves ``a U = (b + reg I) U diag(values)`` for symmetric ``a`` and ``b``."""
    a, b = arguments.checked_pencil(a, b)
    arguments.check_reg(reg)
    with without_autocast(a.device):
        dtype = arguments.compute_type(a)
        factor = cholesky(_shifted(b.to(dtype), reg))
        values, vectors = torch.linalg.eigh(_whiten(a.to(dtype), factor))
        vectors = solve_triangular(factor.mT, vectors, upper=True)
        largest = vectors.gather(-2, vectors.abs().argmax(-2, keepdim=True))
        return values, vectors * largest.sign()


def fisher_spectrum(
    z1: Tensor,
    z2: Tensor,
    reg: float = arguments.REG,
    normalize: bool = arguments.NORMALIZE,
    *,
    row_span: bool | None = None,
) -> Tensor:
    """The ``min(n - 1, d)`` largest Fisher eigenvalues, ascending.

    ``row_span`` chooses between n × n and d × d matrices; by default the smaller are taken.
    """
    arguments.check_reg(reg)
    with without_autocast(z1.device):
        return _spectrum(*_scatter_factors((z1, z2), None, normalize), reg, row_span)


def fisher_loss(
    z1: Tensor,
    z2: Tensor,
    reg: float = arguments.REG,
    margin: float = arguments.MARGIN,
    objective: str = arguments.OBJECTIVE,
    normalize: bool = arguments.NORMALIZE,
    average: bool = True,
    *,
    row_span: bool | None = None,
) -> Tensor:
    """The Fisher contrastive loss ``[*]`` of two views ``[*, n, d]``."""
    return grouped_loss((z1, z2), None, reg, margin, objective, normalize, average, row_span)


def grouped_loss(
    views: Sequence[Tensor],
    labels: Tensor | None = None,
    reg: float = arguments.REG,
    margin: float = arguments.MARGIN,
    objective: str = arguments.OBJECTIVE,
    normalize: bool = arguments.NORMALIZE,
    average: bool = True,
    row_span: bool | None = None,
) -> Tensor:
    """What ``FisherLoss`` computes, for any number of views and with or without labels."""
    arguments.check_reg(reg)
    arguments.check_objective(objective, margin)
    with without_autocast(views[0].device):
        w, b = _scatter_factors(views, labels, normalize)
        rank = min(b.shape[-2] - 1, b.shape[-1])
        if rank == 0:
            return 0 * w.sum((-2, -1))
        if objective == "margin":
            values = _spectrum(w, b, reg, row_span)
            used = within_margin(values.detach(), torch.ones_like(values, dtype=torch.bool), margin)
            return -values.masked_fill(~used, 0).sum(-1) / (used.sum(-1) if average else 1)
        if _in_row_span(w, reg, row_span):
            between = _row_span_matrix(w, b, reg)
            within = _shifted(torch.zeros_like(between), 1)
        else:
            between, within = b.mT @ b, _shifted(w.mT @ w, reg)
        return -_SUMS[objective](between, within) / (rank if average else 1)


def _unit_rows(z: Tensor) -> Tensor:
    z = z * binary_scales(z.detach())
    return z / row_lengths(z)


def _scatter_factors(
    views: Sequence[Tensor], labels: Tensor | None, normalize: bool
) -> tuple[Tensor, Tensor]:
    """W and B such that S_W = WᵀW and S_B = BᵀB. B has a row for each class."""
    views = [z.to(arguments.compute_type(z)) for z in arguments.checked_views(views, labels)]
    views = [_unit_rows(z) for z in views] if normalize else views
    if labels is None and len(views) == 2:
        z1, z2 = views
        scale, sums = (2 * z1.shape[-2]) ** -0.5, z1 + z2
        return (z1 - z2) * scale, (sums - sums.mean(-2, keepdim=True)) * scale
    z = torch.stack(views, -3)
    z = (z - z.mean((-3, -2), keepdim=True)) * (2 / (len(views) * z.shape[-2])) ** 0.5
    means = z.mean(-3)
    if labels is None:
        return (z - means.unsqueeze(-3)).flatten(-3, -2), means * len(views) ** 0.5
    _, classes, sizes = labels.unique(return_inverse=True, return_counts=True)
    sums = z.new_zeros(*z.shape[:-3], len(sizes), z.shape[-1]).index_add(-2, classes, means)
    sizes = sizes[:, None].to(z.dtype)
    means = sums / sizes
    deviations = z - means[..., classes, :].unsqueeze(-3)
    return deviations.flatten(-3, -2), means * (len(views) * sizes).sqrt()


def _spectrum(w: Tensor, b: Tensor, reg: float, row_span: bool | None) -> Tensor:
    if _in_row_span(w, reg, row_span):
        reduced = _row_span_matrix(w, b, reg)
    else:
        reduced = _whiten(b.mT @ b, cholesky(_shifted(w.mT @ w, reg)))
    return eigvalsh(reduced)[..., -min(b.shape[-2] - 1, b.shape[-1]) :]


def _shifted(matrix: Tensor, shift: float) -> Tensor:
    identity = torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)
    return matrix.add(identity, alpha=shift)


def _whiten(matrix: Tensor, factor: Tensor) -> Tensor:
    return solve_triangular(factor, solve_triangular(factor, matrix, upper=False).mT, upper=False)


def _in_row_span(w: Tensor, reg: float, row_span: bool | None) -> bool:
    if row_span and reg == 0:
        raise ValueError("the row-span form needs reg above 0, but got 0")
    return reg > 0 and w.shape[-1] > w.shape[-2] if row_span is None else row_span


def _row_span_matrix(w: Tensor, b: Tensor, reg: float) -> Tensor:
    """B (S_W + reg I)⁻¹ Bᵀ as a sum of squares, which unlike Woodbury's form cannot cancel."""
    coefficients = torch.cholesky_solve(w @ b.mT, cholesky(_shifted(w @ w.mT, reg)))
    residual = b - coefficients.mT @ w
    return residual @ residual.mT / reg + coefficients.mT @ coefficients


def _trace(matrix: Tensor) -> Tensor:
    return matrix.diagonal(dim1=-2, dim2=-1).sum(-1)


def _logdet(matrix: Tensor) -> Tensor:
    return 2 * cholesky(matrix).diagonal(dim1=-2, dim2=-1).log().sum(-1)


# The sum of φ(v) over the eigenvalues of (b, w), for the objectives that need no eigensolve.
_SUMS = {
    "trace": lambda b, w: _trace(torch.cholesky_solve(b, cholesky(w))),
    "pillai": lambda b, w: _trace(torch.cholesky_solve(b, cholesky(w + b))),
    "logdet": lambda b, w: _logdet(w + b) - _logdet(w),
}
