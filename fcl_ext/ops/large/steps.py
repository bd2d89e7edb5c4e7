"""What the large operators share. None of it raises or branches on a tensor's values."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.linalg import solve_triangular

from fcl_ext.ops.registration import LIBRARY, Kernel

_CONDITION_LIMIT = 1e12


def large_operator(name: str) -> Callable[[Kernel], Kernel]:
    """Defines ``fcl::_large_<name>`` with the arguments of ``fcl::_<name>``."""
    schema = str(getattr(torch.ops.fcl, f"_{name}").default._schema)

    def register(kernel: Kernel) -> Kernel:
        defined = LIBRARY.define(schema.replace("fcl::", "_large", 1))
        LIBRARY.impl(defined, kernel, "CompositeExplicitAutograd")
        return kernel

    return register


def finite(*matrices: Tensor) -> Tensor:
    return torch.stack([each.isfinite().flatten(-2).all(-1) for each in matrices]).all(0)


def finish(valid: Tensor, dtype: torch.dtype, *results: Tensor) -> Any:
    """Fresh contiguous tensors, NaN throughout the problems that are not valid."""
    finished = []
    for result in results:
        keep = valid.reshape(valid.shape + (1,) * (result.dim() - valid.dim()))
        finished.append(result.where(keep, torch.nan).to(dtype).contiguous())
    return finished[0] if len(finished) == 1 else tuple(finished)


def identity_like(like: Tensor) -> Tensor:
    return torch.eye(like.shape[-1], dtype=like.dtype, device=like.device)


def mirrored(matrix: Tensor) -> Tensor:
    return matrix.tril() + matrix.tril(-1).mT


def inverse_factor(matrix: Tensor, shift: float) -> tuple[Tensor, Tensor]:
    """L⁻¹ where L Lᵀ = matrix + shift I, and whether it can be trusted."""
    identity = identity_like(matrix)
    matrix = matrix + shift * identity
    factor, failure = torch.linalg.cholesky_ex(matrix)
    inverse = solve_triangular(factor, identity, upper=False)
    condition = matrix.diagonal(dim1=-2, dim2=-1) * inverse.square().sum(-2)
    return inverse, (failure == 0) & (condition <= _CONDITION_LIMIT).all(-1)


def masked_eigh(matrix: Tensor, valid: Tensor) -> tuple[Tensor, Tensor]:
    # One matrix with a NaN would make eigh raise for the whole batch.
    return torch.linalg.eigh(matrix.where(valid[..., None, None], 0))


def centred(rows: Tensor) -> Tensor:
    rows = rows - rows[..., :1, :]
    return rows - rows.mean(-2, keepdim=True)


def view_factors(z1: Tensor, z2: Tensor) -> tuple[Tensor, Tensor]:
    """W and B, of which the scatter matrices are 2 / n times WᵀW and BᵀB."""
    z1, z2 = z1.double(), z2.double()
    return (z1 - z2) / 2, centred((z1 + z2) / 2)
