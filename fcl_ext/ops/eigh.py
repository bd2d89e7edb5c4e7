"""``fcl::generalized_eigh``."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fcl_ext._common.precision import without_autocast
from fcl_ext.ops.arguments import check_reg, checked_pencil, compute_type
from fcl_ext.ops.autograd import Operation, Tensors
from fcl_ext.ops.backend import choose
from fcl_ext.ops.eigenbasis import Eigenbasis
from fcl_ext.ops.registration import composite_operator, private_operator


@private_operator("generalized_eigh")
def _pairs(a: Tensor, b: Tensor, reg: float) -> tuple[Tensor, Tensor]:
    vectors = a.new_empty(a.shape, dtype=compute_type(a))
    return vectors.new_empty(a.shape[:-1]), vectors


@private_operator("generalized_eigh_backward")
def _pairs_backward(
    grad_values: Tensor, grad_vectors: Tensor | None, values: Tensor, vectors: Tensor
) -> tuple[Tensor, Tensor]:
    return vectors.new_empty(vectors.shape), vectors.new_empty(vectors.shape)


@dataclass
class _GeneralizedEigh(Operation):
    results, kept = 2, slice(0, 2)

    backend: str
    reg: float
    is_refined: bool = False

    def forward(self, pencil: Tensors) -> Tensors:
        return _pairs.on(self.backend, "eigh")(*pencil, self.reg)

    def backward(self, grads: Any, pencil: Tensors, pairs: Tensors) -> Tensors:
        # The terms of a second derivative cancel only if all take the same eigenvalues for tied,
        # and the kernels draw that line more finely.
        if self.is_refined:
            return self.plain_backward(grads, pencil, pairs)
        grad_values = torch.zeros_like(pairs[0]) if grads[0] is None else grads[0]
        return _pairs_backward.on(self.backend)(grad_values, grads[1], *pairs)

    def plain(self, pencil: Tensors, pairs: Tensors = ()) -> Tensors:
        # Another solver would choose other signs, and another basis in a tie.
        values, vectors = pairs or self.apply(*(each.detach() for each in pencil))
        self.is_refined = True
        with without_autocast(values.device):
            return Eigenbasis(values.detach(), vectors.detach(), *pencil).pairs()


@composite_operator(
    "generalized_eigh(Tensor a, Tensor b, float reg=0.0) -> (Tensor values, Tensor vectors)"
)
def generalized_eigh(a: Tensor, b: Tensor, reg: float = 0.0) -> tuple[Tensor, Tensor]:
    """Solves ``a U = (b + reg I) U diag(values)``, as ``scipy.linalg.eigh`` does.

    Args:
        a, b: Symmetric ``[*, d, d]``, whose lower triangles are read. Their gradients are
            symmetric. ``b + reg I`` is positive definite.
        reg: The ridge added to ``b``.

    Returns:
        The ascending values ``[*, d]``, and U ``[*, d, d]`` with ``Uᵀ (b + reg I) U = I``. The
        vectors are its columns, and each one's largest entry in magnitude is positive.

    Example:
        >>> a, b = torch.tensor([[2.0, 1.0], [1.0, 2.0]]), 2 * torch.eye(2)
        >>> values, vectors = torch.ops.fcl.generalized_eigh(a, b)
        >>> values, vectors[:, -1]
        (tensor([0.5000, 1.5000]), tensor([0.5000, 0.5000]))
    """
    pencil = checked_pencil(a, b)
    check_reg(reg)
    return _GeneralizedEigh(choose(pencil, needs_eigh=True), reg).apply(*pencil)
