"""``fcl::generalized_eigh``, and the same without a b."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fcl_ext._common.precision import without_autocast
from fcl_ext.ops.arguments import check_reg, check_square, checked_pencil, compute_type
from fcl_ext.ops.autograd import Operation, Tensors
from fcl_ext.ops.backend import choose
from fcl_ext.ops.eigenbasis import Eigenbasis, is_tied
from fcl_ext.ops.modes import is_followed
from fcl_ext.ops.registration import composite_operator, private_operator, traceable
from fcl_ext.ops.rounding import ROUNDING_OF_B


@private_operator("generalized_eigh")
def _pairs(a: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    vectors = a.new_empty(a.shape, dtype=compute_type(a))
    return vectors.new_empty(a.shape[:-1]), vectors


@private_operator("generalized_eigh_backward")
def _pairs_backward(values: Tensor, vectors: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    *batch, order, _ = vectors.shape
    with_b = others[-1]
    rows = order if with_b else 0
    return vectors.new_empty(vectors.shape), vectors.new_empty(*batch, rows, order)


@dataclass
class _GeneralizedEigh(Operation):
    """Takes a, or a and b.

    What depends on both the values and the vectors of a tie, as ``U f(values) Uᵀ`` does, has
    derivatives that theirs do not carry. Those are NaN.
    """

    results, kept = 2, slice(0, 2)

    backend: str
    reg: float = 0.0
    rounding: float = 0.0
    is_refined: bool = False

    def forward(self, pencil: Tensors) -> Tensors:
        a, b = pencil[0], pencil[1] if len(pencil) == 2 else None
        return _pairs.on(self.backend, "eigh")(a, b, self.reg, self.rounding)

    def backward(self, grads: Any, pencil: Tensors, pairs: Tensors) -> Tensors:
        # The terms of a second derivative cancel only if all take the same eigenvalues for tied,
        # and the kernels draw that line more finely.
        if self.is_refined:
            return self.plain_backward(grads, pencil, pairs)
        return _pairs_backward.on(self.backend)(*pairs, *grads, len(pencil) == 2)[: len(pencil)]

    def plain(self, pencil: Tensors, pairs: Tensors = ()) -> Tensors:
        # Another solver would choose other signs, and another basis in a tie.
        solved = [each.detach() for each in pairs or self.forward([x.detach() for x in pencil])]
        self.is_refined = True
        with without_autocast(solved[0].device):
            values, vectors = Eigenbasis(*solved[:2], *pencil).pairs()
        if pairs:
            return values, vectors
        # Forward mode cannot see what will be used. These zeros have no finite tangent.
        with torch.no_grad():
            unknown = (vectors - vectors.detach()).sqrt()
        return values, vectors + unknown.where(is_tied(solved[0]).unsqueeze(-2), 0)

    def plain_backward(self, grads: Any, pencil: Tensors, pairs: Tensors) -> Tensors:
        found = super().plain_backward(grads, pencil, pairs)
        if grads[0] is None or grads[1] is None:
            return found
        is_lost = (is_tied(pairs[0]) & (grads[0] != 0)).any(-1)[..., None, None]
        return tuple(each * torch.where(is_lost, torch.nan, 1).to(each.dtype) for each in found)


def eigenpairs(a: Tensor, b: Tensor | None, reg: float) -> tuple[Tensor, Tensor]:
    if b is None:
        check_square("a", a)
        backend = choose([a], needs_eigh=True)
        if is_followed(a):
            return _GeneralizedEigh(backend).apply(a)
        # For one small matrix, even an Operation that records nothing would outlast the solver.
        return _pairs.on(backend, "eigh")(a)
    pencil = checked_pencil(a, b)
    check_reg(reg)
    rounding = ROUNDING_OF_B[b.dtype]  # Before autocast widened it.
    return _GeneralizedEigh(choose(pencil, needs_eigh=True), reg, rounding).apply(*pencil)


symmetric_eigh = traceable("_eigh(Tensor a, Tensor? b, float reg) -> (Tensor, Tensor)")(eigenpairs)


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
    return eigenpairs(a, b, reg)
