"""The loss of two views and the eigensolver as a careful user would write them, with no checks.

``fcl_ext.doctor.plain`` has the rivals for many views, for labels and for a tall ``margin``.
"""

import torch
from torch import Tensor, cholesky_solve
from torch.linalg import cholesky, eigh, eigvalsh, solve_triangular
from torch.nn.functional import normalize

from fcl_ext.doctor.plain import margin_loss
from fcl_ext.ops.arguments import MARGIN, NULL_SHARE, OBJECTIVE, REG


def fisher_loss(
    z1: Tensor, z2: Tensor, objective: str = OBJECTIVE, reg: float = REG, margin: float = MARGIN
) -> Tensor:
    n, d = z1.shape[-2:]
    if objective == "margin" and d <= n:
        return margin_loss(z1, z2, reg, margin)
    between, within, eye = _pencil(z1, z2, reg)
    if objective == "margin":
        values = eigvalsh(between)[..., 1:]
        least = values.masked_fill(values <= NULL_SHARE * values[..., -1:], torch.inf).amin(
            -1, True
        )
        chosen = values < least + margin
        return -(values * chosen).sum(-1) / chosen.sum(-1)
    return _smooth_sum(objective, between, within, eye) / -min(n - 1, d)


def _pencil(z1: Tensor, z2: Tensor, reg: float) -> tuple[Tensor, Tensor | None, Tensor]:
    """Between, within and the identity. In the rows' span, within is the identity too."""
    n, d = z1.shape[-2:]
    z1, z2 = normalize(z1, dim=-1), normalize(z2, dim=-1)
    w, sums = z1 - z2, z1 + z2
    b, ridge, eye = sums - sums.mean(-2, True), 2 * n * reg, torch.eye(min(n, d), device=w.device)
    if d <= n:
        return b.mT @ b, torch.add(w.mT @ w, eye, alpha=ridge), eye
    # Woodbury's form: the fewest products, though it cancels on embeddings of low rank.
    factor = cholesky(torch.add(w @ w.mT, eye, alpha=ridge))
    half = solve_triangular(factor, w @ b.mT, upper=False)
    return (b @ b.mT - half.mT @ half) / ridge, None, eye


def _smooth_sum(objective: str, between: Tensor, within: Tensor | None, eye: Tensor) -> Tensor:
    if objective == "trace":
        return _diagonal(
            between if within is None else cholesky_solve(between, cholesky(within))
        ).sum(-1)
    total = cholesky(between + (eye if within is None else within))
    if objective == "pillai":
        return _diagonal(cholesky_solve(between, total)).sum(-1)
    pivots = _diagonal(total) if within is None else _diagonal(total) / _diagonal(cholesky(within))
    return 2 * pivots.log().sum(-1)


def _diagonal(matrix: Tensor) -> Tensor:
    return matrix.diagonal(dim1=-2, dim2=-1)


def generalized_eigh(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    lower = cholesky(b)
    pairs = eigh(_whitened(a, lower))
    return pairs.eigenvalues, solve_triangular(lower.mT, pairs.eigenvectors, upper=True)


def fisher_spectrum(z1: Tensor, z2: Tensor, reg: float = REG) -> Tensor:
    n, d = z1.shape[-2:]
    between, within, _ = _pencil(z1, z2, reg)
    values = eigvalsh(between if within is None else _whitened(between, cholesky(within)))
    return values[..., -min(n - 1, d) :]


def _whitened(a: Tensor, lower: Tensor) -> Tensor:
    return solve_triangular(lower, solve_triangular(lower, a, upper=False).mT, upper=False)
