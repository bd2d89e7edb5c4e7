"""The generalised eigenproblem."""

import torch
from torch import Tensor

from fcl_ext.ops.arguments import compute_type
from fcl_ext.ops.registration import torch_operator
from fcl_ext.ops.torch_backend.failures import raise_on_cpu
from fcl_ext.ops.torch_backend.linalg import (
    Factor,
    finite,
    masked_eigh,
    mirrored,
    nan_unless,
    widest_type,
)


@torch_operator("generalized_eigh", "eigh")
def _generalized_eigh(a: Tensor, b: Tensor, reg: float) -> tuple[Tensor, Tensor]:
    # No argument bounds the condition number of b.
    wide, dtype = widest_type(a.device), compute_type(a)
    factor = Factor(mirrored(b.to(wide)), reg, bounded=False)
    reduced = factor.whiten(mirrored(a.to(wide)))
    valid = factor.trusted & finite(reduced)
    problem = "b + reg * I is not positive definite, or the problem overflows"
    raise_on_cpu(valid, (a, b), problem, f"; got reg={reg:g}")
    values, vectors = masked_eigh(reduced, valid)
    vectors = factor.solve_transposed(vectors).to(dtype)
    vectors *= vectors.gather(-2, vectors.abs().argmax(-2, keepdim=True)).sign()
    return nan_unless(valid, values.to(dtype)), nan_unless(valid, vectors).contiguous()


@torch_operator("generalized_eigh_backward")
def _generalized_eigh_backward(
    grad_values: Tensor, grad_vectors: Tensor | None, values: Tensor, vectors: Tensor
) -> tuple[Tensor, Tensor]:
    u, down, across = vectors, values[..., None], values[..., None, :]
    g = torch.zeros_like(u) if grad_vectors is None else u.mT @ grad_vectors
    # The tie rule of the native kernels.
    eps, gap, skew = torch.finfo(values.dtype).eps, across - down, g - g.mT
    largest = across.abs().amax(-1, keepdim=True)
    noise = skew.abs() <= 32 * eps * g.abs().amax((-2, -1), keepdim=True)
    tied = gap.abs() <= torch.where(noise, eps**0.5 * largest, 8 * eps * largest)
    turn = (skew / (2 * gap)).masked_fill(tied, 0)
    for_a = turn + grad_values.diag_embed()
    for_b = -for_a * (down + across) / 2 - (g + g.mT) / 4
    return mirrored(u @ for_a @ u.mT).contiguous(), mirrored(u @ for_b @ u.mT).contiguous()
