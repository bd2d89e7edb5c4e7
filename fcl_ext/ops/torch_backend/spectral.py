"""The loss of a given pencil."""

import torch
from torch import Tensor

from fcl_ext.ops.arguments import compute_type
from fcl_ext.ops.registration import torch_operator
from fcl_ext.ops.torch_backend.failures import raise_on_cpu
from fcl_ext.ops.torch_backend.forms import GivenForm, Pair
from fcl_ext.ops.torch_backend.linalg import widest_type
from fcl_ext.ops.torch_backend.objectives import loss_of


@torch_operator("pencil_loss_and_gradient")
@torch_operator("pencil_loss_and_gradient", "eigh")
def _pencil_loss_and_gradient(
    a: Tensor,
    b: Tensor,
    reg: float,
    margin: float,
    objective: int,
    average: bool,
    top: int | None,
    with_gradient: bool,
) -> Pair:
    # No argument bounds the condition number of b.
    halves = (each.to(widest_type(a.device)) / 2 for each in (a, b))
    between, within = (half + half.mT for half in halves)
    form, order = GivenForm(between, within, reg), a.shape[-1]
    loss, backward = loss_of(form, within.new_full((), order), margin, objective, average, top)
    loss = loss.to(compute_type(a))
    problem = "b + reg * I is not positive definite, or the loss is not finite"
    advice = f". logdet and pillai need eigenvalues above -1; got reg={reg:g}"
    raise_on_cpu(loss.isfinite(), (a, b), problem, advice)
    if not with_gradient:
        return loss, loss.new_empty((*loss.shape, 2, 0, order))
    return loss, torch.stack(backward(1)[::-1], -3).to(loss.dtype).contiguous()
