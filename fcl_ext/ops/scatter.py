"""``fcl::scatter`` and ``fcl::class_scatter``."""

import torch
from torch import Tensor

from fcl_ext import reference
from fcl_ext._arguments import check_labelled, checked_views, compute_type
from fcl_ext.ops.autograd import differentiable
from fcl_ext.ops.library import has_kernels
from fcl_ext.ops.registration import private_operator, public_operator


def _both(within: Tensor | None, between: Tensor | None) -> list[Tensor]:
    used = between if within is None else within
    assert used is not None
    return [torch.zeros_like(used) if grad is None else grad for grad in (within, between)]


def _scatter_backward(
    within: Tensor | None, between: Tensor | None, z1: Tensor, z2: Tensor
) -> tuple[Tensor, Tensor]:
    return torch.ops.fcl._scatter_backward(*_both(within, between), z1, z2)


def _class_scatter_backward(
    within: Tensor | None, between: Tensor | None, z: Tensor, labels: Tensor, num_classes: int
) -> tuple[Tensor]:
    return (torch.ops.fcl._class_scatter_backward(*_both(within, between), z, labels, num_classes),)


_scatter = differentiable("scatter", torch.ops.fcl._scatter.default, _scatter_backward)
_class_scatter = differentiable(
    "class_scatter", torch.ops.fcl._class_scatter.default, _class_scatter_backward
)


@public_operator("scatter(Tensor z1, Tensor z2) -> (Tensor within, Tensor between)")
def scatter(z1: Tensor, z2: Tensor) -> tuple[Tensor, Tensor]:
    z1, z2 = checked_views(z1, z2)
    return (_scatter if has_kernels(z1) else reference.scatter)(z1, z2)


@public_operator(
    "class_scatter(Tensor z, Tensor labels, int? num_classes=None) "
    "-> (Tensor within, Tensor between)"
)
def class_scatter(
    z: Tensor, labels: Tensor, num_classes: int | None = None
) -> tuple[Tensor, Tensor]:
    check_labelled(z, labels, num_classes)
    if not has_kernels(z):
        return reference.class_scatter(z, labels, num_classes)
    return _class_scatter(z, labels.long(), -1 if num_classes is None else num_classes)


def _two_squares(z: Tensor) -> tuple[Tensor, Tensor]:
    within = z.new_empty((*z.shape[:-2], z.shape[-1], z.shape[-1]), dtype=compute_type(z))
    return within, torch.empty_like(within)


@private_operator("_scatter")
def _scatter_shapes(z1: Tensor, z2: Tensor) -> tuple[Tensor, Tensor]:
    return _two_squares(z1)


@private_operator("_scatter_backward")
def _scatter_backward_shapes(
    grad_within: Tensor, grad_between: Tensor, z1: Tensor, z2: Tensor
) -> tuple[Tensor, Tensor]:
    return z1.new_empty(z1.shape), z2.new_empty(z2.shape)


@private_operator("_class_scatter", shared=1)
def _class_scatter_shapes(z: Tensor, labels: Tensor, num_classes: int) -> tuple[Tensor, Tensor]:
    return _two_squares(z)


@private_operator("_class_scatter_backward", shared=3)
def _class_scatter_backward_shapes(
    grad_within: Tensor, grad_between: Tensor, z: Tensor, labels: Tensor, num_classes: int
) -> Tensor:
    return z.new_empty(z.shape)
