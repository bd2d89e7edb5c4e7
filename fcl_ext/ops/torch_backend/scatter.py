"""The scatter matrices, alone or with the mean."""

from collections.abc import Sequence

import torch
from torch import Tensor

from fcl_ext.ops.arguments import compute_type
from fcl_ext.ops.registration import torch_operator
from fcl_ext.ops.torch_backend.failures import labels_in_range
from fcl_ext.ops.torch_backend.forms import FeatureForm, Pair
from fcl_ext.ops.torch_backend.linalg import diagonal, mirrored, nan_unless
from fcl_ext.ops.torch_backend.rows import Factors


@torch_operator("scatter_matrices")
def _scatter_matrices(views: Sequence[Tensor], labels: Tensor | None, num_classes: int) -> Pair:
    valid = labels_in_range(labels, num_classes)
    within, between = map(mirrored, _matrices(Factors(views, labels, compute_type(views[0]))))
    valid = valid & (diagonal(within) + diagonal(between)).isfinite().all(-1)
    return nan_unless(valid, within).contiguous(), nan_unless(valid, between).contiguous()


@torch_operator("scatter_matrices_backward")
def _scatter_matrices_backward(
    grad_within: Tensor,
    grad_between: Tensor,
    views: Sequence[Tensor],
    labels: Tensor | None,
    num_classes: int,
) -> Tensor:
    valid = grad_within.new_ones((), dtype=torch.bool) & labels_in_range(labels, num_classes)
    weight = nan_unless(valid, grad_within.new_ones(()))
    factors = Factors(views, labels, compute_type(views[0]))
    return _backward(factors, grad_within, grad_between, weight).to(views[0].dtype)


@torch_operator("moments")
def _moments(
    views: Sequence[Tensor], weights: Tensor | None, normalize: bool
) -> tuple[Tensor, Tensor, Tensor]:
    factors = Factors(views, None, compute_type(views[0]), normalize, weights)
    return *_matrices(factors), torch.cat([factors.origin, factors.centre], -2)


@torch_operator("moments_backward")
def _moments_backward(
    grad_within: Tensor,
    grad_between: Tensor,
    shift: Tensor,
    views: Sequence[Tensor],
    weights: Tensor | None,
    normalize: bool,
) -> Tensor:
    factors = Factors(views, None, compute_type(views[0]), normalize, weights)
    factors.between.addcmul_(factors.sizes.sqrt(), shift.unsqueeze(-2), value=factors.root)
    return _backward(factors, grad_within, grad_between)


def _matrices(factors: Factors) -> Pair:
    within, between = FeatureForm(factors, 0, bounded=True).moments()
    return within.mul_(factors.scale), between.mul_(factors.scale)


def _backward(
    factors: Factors, grad_within: Tensor, grad_between: Tensor, weight: Tensor | float = 1
) -> Tensor:
    p, q = grad_between + grad_between.mT, -(grad_within + grad_within.mT)
    form = FeatureForm(factors, 0, bounded=True)
    return factors.backward(*form.backward_of_pencil(p, q, weight * (factors.scale / 2)))
