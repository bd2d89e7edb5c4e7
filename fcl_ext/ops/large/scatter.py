"""Scatter matrices of many columns."""

import torch
from torch import Tensor

from fcl_ext._arguments import compute_type
from fcl_ext.ops.large.steps import (
    centred,
    finish,
    finite,
    large_operator,
    mirrored,
    view_factors,
)


def _class_factors(z: Tensor, labels: Tensor, num_classes: int) -> tuple[Tensor, Tensor, Tensor]:
    """W, B and which problems are valid. Rows are sorted, so that no atomic orders the sums."""
    z = centred(z.double())
    ordered, order = labels.sort(stable=True)
    labels = labels.contiguous()
    first, last = (torch.searchsorted(ordered, labels, right=right) for right in (False, True))
    running = torch.nn.functional.pad(z[..., order, :].cumsum(-2), (0, 0, 1, 0))
    means = (running[..., last, :] - running[..., first, :]) / (last - first)[:, None]
    in_range = (ordered[0] >= 0) & ((ordered[-1] < num_classes) | (num_classes < 0))
    return z - means, means, finite(z) & in_range


def _scatter_of(w: Tensor, b: Tensor, valid: Tensor, like: Tensor) -> tuple[Tensor, Tensor]:
    squares = (mirrored(each.mT @ each * (2 / each.shape[-2])) for each in (w, b))
    return finish(valid, compute_type(like), *squares)


def _through_square(factor: Tensor, grad: Tensor) -> Tensor:
    return factor @ ((grad.double() + grad.mT) * (2 / factor.shape[-2]))


@large_operator("scatter")
def _scatter(z1: Tensor, z2: Tensor) -> tuple[Tensor, Tensor]:
    return _scatter_of(*view_factors(z1, z2), finite(z1, z2), z1)


@large_operator("scatter_backward")
def _scatter_backward(
    grad_within: Tensor, grad_between: Tensor, z1: Tensor, z2: Tensor
) -> tuple[Tensor, Tensor]:
    w, b = view_factors(z1, z2)
    within, between = _through_square(w, grad_within) / 2, _through_square(b, grad_between) / 2
    return finish(finite(z1, z2), z1.dtype, between + within, between - within)


@large_operator("class_scatter")
def _class_scatter(z: Tensor, labels: Tensor, num_classes: int) -> tuple[Tensor, Tensor]:
    return _scatter_of(*_class_factors(z, labels, num_classes), z)


@large_operator("class_scatter_backward")
def _class_scatter_backward(
    grad_within: Tensor, grad_between: Tensor, z: Tensor, labels: Tensor, num_classes: int
) -> Tensor:
    w, b, valid = _class_factors(z, labels, num_classes)
    grad = _through_square(w, grad_within) + _through_square(b, grad_between)
    return finish(valid, z.dtype, grad)
