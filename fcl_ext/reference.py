"""The operators' mathematics in plain PyTorch.

This is the tests' oracle, the benchmarks' baseline, and what runs on devices other than the CPU and
CUDA. It supports forward mode and derivatives of any order.
"""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor
from torch.linalg import cholesky, eigvalsh, solve_triangular

from fcl_ext import _arguments as arguments
from fcl_ext._objectives import spectrum_loss, unit_rows

__all__ = ["class_scatter", "fisher_loss", "fisher_spectrum", "generalized_eigh", "scatter"]


def scatter(z1: Tensor, z2: Tensor) -> tuple[Tensor, Tensor]:
    """The within- and between-class scatter ``[*, d, d]`` of two views ``[*, n, d]``."""
    with _full_precision(z1):
        w, b = _scatter_factors(z1, z2, normalize=False)
        return w.mT @ w, b.mT @ b


def class_scatter(
    z: Tensor, labels: Tensor, num_classes: int | None = None
) -> tuple[Tensor, Tensor]:
    """The within- and between-class scatter ``[*, d, d]`` of rows ``[*, N, d]`` with N labels."""
    arguments.check_labelled(z, labels, num_classes)
    with _full_precision(z):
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
    with _full_precision(a):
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
    with _full_precision(z1):
        w, b = _scatter_factors(z1, z2, normalize)
        n, d = b.shape[-2:]
        if _in_row_span(b, reg, row_span):
            reduced = _row_span_matrix(w, b, reg)
        else:
            reduced = _whiten(b.mT @ b, cholesky(_shifted(w.mT @ w, reg)))
        return eigvalsh(reduced)[..., -min(n - 1, d) :]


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
    arguments.check_reg(reg)
    arguments.check_objective(objective, margin)
    if objective == "margin":
        values = fisher_spectrum(z1, z2, reg, normalize, row_span=row_span)
        used = torch.ones_like(values, dtype=torch.bool)
        return spectrum_loss(values, used, margin, objective, average)
    with _full_precision(z1):
        w, b = _scatter_factors(z1, z2, normalize)
        n, d = b.shape[-2:]
        if _in_row_span(b, reg, row_span):
            total = _standard_sum(_row_span_matrix(w, b, reg), objective)
        else:
            total = _generalized_sum(b.mT @ b, _shifted(w.mT @ w, reg), objective)
        return -total / min(n - 1, d) if average else -total


def _full_precision(tensor: Tensor) -> AbstractContextManager[object]:
    kind = tensor.device.type
    active = kind != "meta" and torch.is_autocast_enabled(kind)
    return torch.autocast(kind, enabled=False) if active else nullcontext()


def _scatter_factors(z1: Tensor, z2: Tensor, normalize: bool) -> tuple[Tensor, Tensor]:
    """W and B such that S_W = WᵀW and S_B = BᵀB."""
    z1, z2 = (z.to(arguments.compute_type(z)) for z in arguments.checked_views(z1, z2))
    if normalize:
        z1, z2 = unit_rows(z1), unit_rows(z2)
    scale, sums = (2 * z1.shape[-2]) ** -0.5, z1 + z2
    return (z1 - z2) * scale, (sums - sums.mean(-2, keepdim=True)) * scale


def _shifted(matrix: Tensor, shift: float) -> Tensor:
    identity = torch.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)
    return matrix.add(identity, alpha=shift)


def _whiten(matrix: Tensor, factor: Tensor) -> Tensor:
    return solve_triangular(factor, solve_triangular(factor, matrix, upper=False).mT, upper=False)


def _in_row_span(b: Tensor, reg: float, row_span: bool | None) -> bool:
    if row_span and reg == 0:
        raise ValueError("the row-span form needs reg above 0, but got 0")
    return reg > 0 and b.shape[-1] > b.shape[-2] if row_span is None else row_span


def _row_span_matrix(w: Tensor, b: Tensor, reg: float) -> Tensor:
    """B (S_W + reg I)⁻¹ Bᵀ as a sum of squares, which unlike Woodbury's form cannot cancel."""
    coefficients = torch.cholesky_solve(w @ b.mT, cholesky(_shifted(w @ w.mT, reg)))
    residual = b - coefficients.mT @ w
    return residual @ residual.mT / reg + coefficients.mT @ coefficients


def _trace(matrix: Tensor) -> Tensor:
    return matrix.diagonal(dim1=-2, dim2=-1).sum(-1)


def _logdet(matrix: Tensor) -> Tensor:
    return 2 * cholesky(matrix).diagonal(dim1=-2, dim2=-1).log().sum(-1)


def _generalized_sum(between: Tensor, within: Tensor, objective: str) -> Tensor:
    if objective == "logdet":
        return _logdet(within + between) - _logdet(within)
    divisor = within if objective == "trace" else within + between
    return _trace(torch.cholesky_solve(between, cholesky(divisor)))


def _standard_sum(matrix: Tensor, objective: str) -> Tensor:
    if objective == "trace":
        return _trace(matrix)
    if objective == "logdet":
        return _logdet(_shifted(matrix, 1))
    return _trace(torch.cholesky_solve(matrix, cholesky(_shifted(matrix, 1))))
