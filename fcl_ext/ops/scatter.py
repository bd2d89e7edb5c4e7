"""``fcl::scatter`` and ``fcl::class_scatter``."""

from typing import Any

import torch
from torch import Tensor

from fcl_ext import reference
from fcl_ext._arguments import check_labelled, checked_views, compute_type
from fcl_ext.ops.autograd import Tensors, differentiable
from fcl_ext.ops.backend import choose
from fcl_ext.ops.fisher import gradient_like
from fcl_ext.ops.registration import composite_operator, private_operator


@private_operator("scatter_matrices", labels_at=1)
def _matrices(views: Tensors, labels: Tensor | None, num_classes: int) -> tuple[Tensor, Tensor]:
    *batch, _, d = views[0].shape
    within = views[0].new_empty((*batch, d, d), dtype=compute_type(views[0]))
    return within, torch.empty_like(within)


@private_operator("scatter_matrices_backward", labels_at=3)
def _matrices_backward(within: Tensor, between: Tensor, views: Tensors, *_: Any) -> Tensor:
    return gradient_like(views, views[0].dtype)


def _forward(views: Tensors, labels: Tensor | None, backend: str, num_classes: int) -> Any:
    return _matrices[backend](views, labels, num_classes)


def _backward(
    grads: Any, _: Tensors, views: Tensors, labels: Tensor | None, backend: str, num_classes: int
) -> Tensors:
    used = grads[1] if grads[0] is None else grads[0]
    both = [torch.zeros_like(used) if grad is None else grad for grad in grads]
    return _matrices_backward[backend](*both, views, labels, num_classes).unbind(-3)


def _plain(views: Tensors, labels: Tensor | None, *_: Any) -> tuple[Tensor, Tensor]:
    return (
        reference.scatter(*views) if labels is None else reference.class_scatter(views[0], labels)
    )


_scatter = differentiable("scatter", _forward, _backward, _plain, results=2)


@composite_operator("scatter(Tensor z1, Tensor z2) -> (Tensor within, Tensor between)")
def scatter(z1: Tensor, z2: Tensor) -> tuple[Tensor, Tensor]:
    views = checked_views((z1, z2))
    return _scatter((choose(views, only_scatter=True), -1), None, *views)


@composite_operator(
    "class_scatter(Tensor z, Tensor labels, int? num_classes=None) "
    "-> (Tensor within, Tensor between)"
)
def class_scatter(
    z: Tensor, labels: Tensor, num_classes: int | None = None
) -> tuple[Tensor, Tensor]:
    check_labelled(z, labels, num_classes)
    options = choose([z], labels, only_scatter=True), -1 if num_classes is None else num_classes
    return _scatter(options, labels.long(), z)
