"""``fcl::fisher_loss`` and ``fcl::fisher_spectrum``."""

from typing import Any

import torch
from torch import Tensor

from fcl_ext import reference
from fcl_ext._arguments import (
    MARGIN,
    NORMALIZE,
    OBJECTIVE,
    OBJECTIVES,
    REG,
    check_objective,
    check_reg,
    checked_views,
    compute_type,
)
from fcl_ext.ops.autograd import differentiable, may_need_gradient, may_overwrite
from fcl_ext.ops.library import has_kernels
from fcl_ext.ops.registration import private_operator, public_operator

_scale_gradients = torch.ops.fcl._fisher_loss_backward.default


def _loss_backward(
    grad: Tensor, z1: Tensor, z2: Tensor, g1: Tensor, g2: Tensor, *_: Any
) -> tuple[Tensor, Tensor]:
    # A GPU scales both in one launch, but on the CPU new tensors cost up to a quarter of the step.
    if not (g1.is_cpu and g1.dtype == z1.dtype and may_overwrite(g1, grad)):
        return _scale_gradients(grad, g1, g2, z1.dtype)
    unweighted = bool((grad == 1).all()) if grad.dim() else grad.item() == 1
    if unweighted:
        return g1, g2
    factors = grad[..., None, None]
    return g1.mul_(factors), g2.mul_(factors)


_loss = differentiable(
    "fisher_loss",
    torch.ops.fcl._fisher_loss.default,
    _loss_backward,
    save_outputs=slice(1, 3),
    first_output_only=True,
)
_spectrum = differentiable(
    "fisher_spectrum",
    torch.ops.fcl._fisher_spectrum.default,
    torch.ops.fcl._fisher_spectrum_backward.default,
)


@public_operator(
    f"fisher_loss(Tensor z1, Tensor z2, float reg={REG}, float margin={MARGIN}, "
    f"str objective='{OBJECTIVE}', bool normalize={NORMALIZE}, bool average=True) -> Tensor"
)
def fisher_loss(
    z1: Tensor,
    z2: Tensor,
    reg: float = REG,
    margin: float = MARGIN,
    objective: str = OBJECTIVE,
    normalize: bool = NORMALIZE,
    average: bool = True,
) -> Tensor:
    z1, z2 = checked_views(z1, z2)
    check_reg(reg)
    check_objective(objective, margin)
    if not has_kernels(z1):
        return reference.fisher_loss(z1, z2, reg, margin, objective, normalize, average)
    number = OBJECTIVES.index(objective)
    return _loss(z1, z2, reg, margin, number, normalize, average, may_need_gradient(z1, z2))


@public_operator(
    f"fisher_spectrum(Tensor z1, Tensor z2, float reg={REG}, bool normalize={NORMALIZE}) -> Tensor"
)
def fisher_spectrum(
    z1: Tensor, z2: Tensor, reg: float = REG, normalize: bool = NORMALIZE
) -> Tensor:
    z1, z2 = checked_views(z1, z2)
    check_reg(reg)
    return (_spectrum if has_kernels(z1) else reference.fisher_spectrum)(z1, z2, reg, normalize)


@private_operator("_fisher_loss")
def _loss_shapes(
    z1: Tensor,
    z2: Tensor,
    reg: float,
    margin: float,
    objective: int,
    normalize: bool,
    average: bool,
    with_gradient: bool,
) -> tuple[Tensor, Tensor, Tensor]:
    *batch, n, d = z1.shape
    loss = z1.new_empty(batch, dtype=compute_type(z1))
    shape = (*batch, n if with_gradient else 0, d)
    return loss, loss.new_empty(shape), loss.new_empty(shape)


@private_operator("_fisher_loss_backward")
def _loss_backward_shapes(
    grad: Tensor, g1: Tensor, g2: Tensor, dtype: torch.dtype
) -> tuple[Tensor, Tensor]:
    return g1.new_empty(g1.shape, dtype=dtype), g2.new_empty(g2.shape, dtype=dtype)


@private_operator("_fisher_spectrum")
def _spectrum_shapes(z1: Tensor, z2: Tensor, reg: float, normalize: bool) -> Tensor:
    *batch, n, d = z1.shape
    return z1.new_empty((*batch, torch.sym_min(n - 1, d)), dtype=compute_type(z1))


@private_operator("_fisher_spectrum_backward")
def _spectrum_backward_shapes(
    grad: Tensor, z1: Tensor, z2: Tensor, reg: float, normalize: bool
) -> tuple[Tensor, Tensor]:
    return z1.new_empty(z1.shape), z2.new_empty(z2.shape)
