"""The generalised eigenproblem of large matrices."""

import torch
from torch import Tensor

from fcl_ext._arguments import compute_type
from fcl_ext.ops.large.steps import (
    finish,
    finite,
    inverse_factor,
    large_operator,
    masked_eigh,
    mirrored,
)


@large_operator("generalized_eigh")
def _generalized_eigh(a: Tensor, b: Tensor, reg: float) -> tuple[Tensor, Tensor]:
    inverse, trusted = inverse_factor(mirrored(b.double()), reg)
    matrix = inverse @ mirrored(a.double()) @ inverse.mT
    valid = trusted & finite(matrix)
    values, vectors = masked_eigh(matrix, valid)
    vectors = (inverse.mT @ vectors).to(compute_type(a))
    largest = vectors.gather(-2, vectors.abs().argmax(-2, keepdim=True))
    return finish(valid, compute_type(a), values, vectors * largest.sign())


@large_operator("generalized_eigh_backward")
def _generalized_eigh_backward(
    grad_values: Tensor, grad_vectors: Tensor | None, values: Tensor, vectors: Tensor
) -> tuple[Tensor, Tensor]:
    u, down, across = vectors.double(), values.double()[..., None], values.double()[..., None, :]
    g = torch.zeros_like(u) if grad_vectors is None else u.mT @ grad_vectors.double()
    # The tie rule of the native kernels.
    eps, gap, torque = torch.finfo(values.dtype).eps, across - down, g - g.mT
    largest = across.abs().amax(-1, keepdim=True)
    noise = torque.abs() <= 32 * eps * g.abs().amax((-2, -1), keepdim=True)
    tied = gap.abs() <= torch.where(noise, eps**0.5 * largest, 8 * eps * largest)
    turn = (torque / (2 * gap)).masked_fill(tied, 0)
    for_a = turn + grad_values.double().diag_embed()
    for_b = -for_a * (down + across) / 2 - (g + g.mT) / 4
    return finish(finite(u), values.dtype, *(mirrored(u @ f @ u.mT) for f in (for_a, for_b)))
