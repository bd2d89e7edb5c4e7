"""``fcl::generalized_eigh``."""

import torch
from torch import Tensor

from fcl_ext import reference
from fcl_ext._arguments import check_reg, checked_pencil, compute_type
from fcl_ext.ops.autograd import differentiable
from fcl_ext.ops.library import has_kernels
from fcl_ext.ops.registration import private_operator, public_operator


def _eigh_backward(
    grad_values: Tensor | None,
    grad_vectors: Tensor | None,
    a: Tensor,
    b: Tensor,
    values: Tensor,
    vectors: Tensor,
    reg: float,
) -> tuple[Tensor, Tensor]:
    if grad_values is None:
        grad_values = torch.zeros_like(values)
    return torch.ops.fcl._generalized_eigh_backward(grad_values, grad_vectors, values, vectors)


_eigh = differentiable(
    "generalized_eigh",
    torch.ops.fcl._generalized_eigh.default,
    _eigh_backward,
    save_outputs=slice(0, 2),
)


@public_operator(
    "generalized_eigh(Tensor a, Tensor b, float reg=0.0) -> (Tensor values, Tensor vectors)"
)
def generalized_eigh(a: Tensor, b: Tensor, reg: float = 0.0) -> tuple[Tensor, Tensor]:
    a, b = checked_pencil(a, b)
    check_reg(reg)
    return (_eigh if has_kernels(a) else reference.generalized_eigh)(a, b, reg)


@private_operator("_generalized_eigh")
def _eigh_shapes(a: Tensor, b: Tensor, reg: float) -> tuple[Tensor, Tensor]:
    vectors = a.new_empty(a.shape, dtype=compute_type(a))
    return vectors.new_empty(a.shape[:-1]), vectors


@private_operator("_generalized_eigh_backward")
def _eigh_backward_shapes(
    grad_values: Tensor, grad_vectors: Tensor | None, values: Tensor, vectors: Tensor
) -> tuple[Tensor, Tensor]:
    return vectors.new_empty(vectors.shape), vectors.new_empty(vectors.shape)
