"""The contrast operators in plain, batched PyTorch, as the tests' oracle."""

import torch
from torch import Tensor

# A projection's variance is rounding noise below this many ε of its terms' variances.
NO_SPREAD = 16


def cpca_sweep(
    cov_target: Tensor, cov_background: Tensor, alphas: Tensor, k: int = 1
) -> tuple[Tensor, Tensor]:
    contrasts = cov_target - alphas.to(cov_target.dtype)[:, None, None] * cov_background
    values, vectors = torch.linalg.eigh(contrasts)
    values, vectors = values[:, -k:].flip(1), vectors[:, :, -k:].flip(2).mT
    return values, vectors * vectors.gather(2, vectors.abs().argmax(2, keepdim=True)).sign()


def _centred(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The centred rows and their covariance, both exactly zero in a constant column."""
    rows = rows - rows[0]
    rows -= rows.mean(0)
    return rows, rows.T @ rows / (len(rows) - 1)


def _deviations(covariance: Tensor, rows: int) -> Tensor:
    variances = covariance.diagonal() * ((rows - 1) / rows)
    return torch.where(variances > 0, variances.sqrt(), 1)


def ccpca(
    target: Tensor, rest: Tensor, alphas: Tensor, gamma: float = 0.5, scaling: str = "pooled"
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    size, count = len(target), len(target) + len(rest)
    (rows, cov_all), (_, cov_rest) = _centred(torch.cat([target, rest])), _centred(rest)
    scale = torch.ones_like(rows[0]) if scaling == "none" else _deviations(cov_all, count)
    rest_scale = _deviations(cov_rest, len(rest)) if scaling == "separate" else scale
    cov_all, cov_rest = cov_all / scale.outer(scale), cov_rest / rest_scale.outer(rest_scale)

    varies = cov_all.diagonal() > 0
    values, vectors = cpca_sweep(cov_all[varies][:, varies], cov_rest[varies][:, varies], alphas)
    components = rows.new_zeros(len(alphas), len(scale))
    components[:, varies] = vectors[:, 0]
    signs = torch.where(components @ (rows[:size].mean(0) / scale) < 0, -1, 1)
    components *= signs[:, None]

    projections = components / scale @ rows.T
    low, high = projections.amin(1, keepdim=True), projections.amax(1, keepdim=True)
    deviations = projections.std(1, keepdim=True)
    noise = NO_SPREAD * torch.finfo(rows.dtype).eps * (components**2 @ cov_all.diagonal())
    has_spread = deviations[:, 0] ** 2 > noise
    variance = projections[:, :size].var(1, correction=0) / (high - low)[:, 0] ** 2
    variance = torch.where(has_spread, variance, 0)

    widths = torch.where(has_spread[:, None], 3.5 * deviations / count ** (1 / 3), torch.inf)
    bins = projections.sub_(low).div_(widths).long()
    empty = bins.new_zeros(len(alphas), int(((high - low) / widths).max()) + 1)
    ones = bins.new_ones(()).expand_as(bins)
    inside, outside = (empty.scatter_add(1, each, ones) for each in bins.tensor_split([size], 1))
    overlap = torch.minimum(inside, outside).sum(1)

    eligible = has_spread & (variance >= gamma * variance[0])
    eligible[0] = True
    best = torch.where(eligible, overlap, count).argmin()
    return best, overlap, variance, components, values[:, 0]
