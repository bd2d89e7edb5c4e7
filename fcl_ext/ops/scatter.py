"""``fcl::scatter`` and ``fcl::class_scatter``."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fcl_ext.ops import reference
from fcl_ext.ops.arguments import check_labelled, checked_views, compute_type
from fcl_ext.ops.autograd import Operation, Tensors
from fcl_ext.ops.backend import choose
from fcl_ext.ops.modes import are_batched
from fcl_ext.ops.registration import composite_operator, gradient_like, private_operator


@private_operator("scatter_matrices", shared_at=(1,))
def _matrices(views: Tensors, labels: Tensor | None, num_classes: int) -> tuple[Tensor, Tensor]:
    *batch, _, d = views[0].shape
    within = views[0].new_empty((*batch, d, d), dtype=compute_type(views[0]))
    return within, torch.empty_like(within)


@private_operator("scatter_matrices_backward", shared_at=(3,))
def _matrices_backward(within: Tensor, between: Tensor, views: Tensors, *_: Any) -> Tensor:
    return gradient_like(views, views[0].dtype)


@private_operator("moments", shared_at=(1,))
def moments(views: Tensors, *others: Any) -> tuple[Tensor, Tensor, Tensor]:
    *batch, _, d = views[0].shape
    square = views[0].new_empty((*batch, d, d), dtype=compute_type(views[0]))
    return square, torch.empty_like(square), square.new_empty((*batch, 2, d))


@private_operator("moments_backward", shared_at=(4,))
def moments_backward(
    within: Tensor, between: Tensor, shift: Tensor, views: Tensors, *others: Any
) -> Tensor:
    return gradient_like(views, within.dtype)


@dataclass
class _Scatter(Operation):
    """Its inputs are the labels and the views."""

    constants, results = 1, 2

    backend: str
    num_classes: int

    def forward(self, inputs: Any) -> Tensors:
        return _matrices.on(self.backend)(inputs[1:], inputs[0], self.num_classes)

    def backward(self, grads: Any, inputs: Any, kept: Tensors) -> Tensors:
        if are_batched(grads):
            return self.plain_backward(grads, inputs, kept)
        used = grads[1] if grads[0] is None else grads[0]
        both = [torch.zeros_like(used) if grad is None else grad for grad in grads]
        operator = _matrices_backward.on(self.backend)
        return operator(*both, inputs[1:], inputs[0], self.num_classes).unbind(-3)

    def plain(self, inputs: Any, kept: Tensors = ()) -> Tensors:
        labels, *views = inputs
        if labels is None:
            return reference.scatter(*views)
        return reference.class_scatter(views[0], labels)


@composite_operator("scatter(Tensor z1, Tensor z2) -> (Tensor within, Tensor between)")
def scatter(z1: Tensor, z2: Tensor) -> tuple[Tensor, Tensor]:
    """The within- and between-class scatter of two views, where each sample is a class.

    Args:
        z1, z2: ``[*, n, d]``. Row i of both comes from the same sample. Rows are not normalised.

    Returns:
        Two matrices ``[*, d, d]``, whose sum is twice the covariance of all 2n rows (over 2n).

    Example:
        >>> z1, z2 = torch.tensor([[0.0], [3.0]]), torch.tensor([[1.0], [4.0]])
        >>> torch.ops.fcl.scatter(z1, z2)
        (tensor([[0.5000]]), tensor([[4.5000]]))
    """
    views = checked_views((z1, z2))
    return _Scatter(choose(views, only_scatter=True), -1).apply(None, *views)


@composite_operator(
    "class_scatter(Tensor z, Tensor labels, int? num_classes=None) "
    "-> (Tensor within, Tensor between)"
)
def class_scatter(
    z: Tensor, labels: Tensor, num_classes: int | None = None
) -> tuple[Tensor, Tensor]:
    """The within- and between-class scatter of labelled rows.

    Args:
        z: ``[*, n, d]``. Rows are not normalised.
        labels: ``[n]`` integers from 0 up.
        num_classes: If given, every label is checked to be below it.

    Returns:
        Two matrices ``[*, d, d]``, whose sum is twice the covariance of the rows (over n).

    Example:
        >>> z = torch.tensor([[0.0], [1.0], [3.0], [4.0]])
        >>> torch.ops.fcl.class_scatter(z, torch.tensor([0, 0, 1, 1]))
        (tensor([[0.5000]]), tensor([[4.5000]]))
    """
    check_labelled(z, labels, num_classes)
    options = choose([z], labels, only_scatter=True), -1 if num_classes is None else num_classes
    return _Scatter(*options).apply(labels.long(), z)
