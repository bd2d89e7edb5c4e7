"""The loss as a careful user would write it in PyTorch: the rival in every timing.

Unlike ``reference``, it checks no argument and guards no edge case, so that a speed-up over it owes
nothing to overhead that a user's own code would not have. Nor does it make a GPU wait for the host,
as ``bincount`` and ``cholesky`` would, except in the eigensolver, where torch leaves no choice.
"""

import torch
from torch import Tensor, linalg
from torch.nn import functional

from fcl_ext.ops.arguments import NULL_SHARE


def logdet_loss(z: Tensor, labels: Tensor, classes: int, reg: float = 0.01) -> Tensor:
    """The default loss of rows ``[N, d]``. Stacked views take their sample's index as the label."""
    count, width = z.shape
    z = functional.normalize(z)
    z = z - z.mean(0)
    members = z.new_zeros(classes).scatter_add_(0, labels, z.new_ones(count)).unsqueeze(1)
    class_sums = z.new_zeros(classes, width).index_add(0, labels, z)
    class_means = class_sums / members
    # The scatters' common factor cancels in a ratio of determinants, once the ridge has it too.
    ridge = _ridge(reg * count / 2, min(count, width), z)
    if width <= count:
        total = ridge.addmm(z.T, z)
        within = total - class_means.T @ class_sums
    else:
        deviations = z - class_means[labels]
        total, within = ridge.addmm(z, z.T), ridge.addmm(deviations, deviations.T)
    pivot_ratios = _factor(within).diagonal() / _factor(total).diagonal()
    return pivot_ratios.log().sum() * (2 / min(classes - 1, width))


def margin_loss(z1: Tensor, z2: Tensor, reg: float, margin: float) -> Tensor:
    """The ``margin`` loss of two views ``[*, n, d]``, with d × d matrices."""
    count, width = z1.shape[-2:]
    first, second = functional.normalize(z1, dim=-1), functional.normalize(z2, dim=-1)
    gaps, sums = first - second, first + second
    # Both scatters are 2n times too large here, which leaves their eigenvalues as they are.
    lower = _factor(gaps.mT @ gaps + _ridge(2 * count * reg, width, z1))
    whitened = linalg.solve_triangular(lower, (sums - sums.mean(-2, True)).mT, upper=False)
    values = linalg.eigvalsh(whitened @ whitened.mT)[..., max(width - count + 1, 0) :]
    least = values.masked_fill(values <= NULL_SHARE * values[..., -1:], torch.inf).amin(-1, True)
    chosen = values < least + margin
    return -(values * chosen).sum(-1) / chosen.sum(-1)


def _factor(matrix: Tensor) -> Tensor:
    return linalg.cholesky_ex(matrix).L


def _ridge(size: float, order: int, like: Tensor) -> Tensor:
    return like.new_full((order,), size).diag()
