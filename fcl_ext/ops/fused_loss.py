"""A loss whose forward forms its gradient too, so that the backward only scales it."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fcl_ext.ops import arguments
from fcl_ext.ops.arguments import OBJECTIVES, compute_type
from fcl_ext.ops.autograd import Operation, Tensors
from fcl_ext.ops.modes import may_overwrite
from fcl_ext.ops.registration import Variant, gradient_like, private_operator


def loss_shapes(inputs: Tensors, with_gradient: bool) -> tuple[Tensor, Tensor]:
    loss = inputs[0].new_empty(inputs[0].shape[:-2], dtype=compute_type(inputs[0]))
    return loss, gradient_like(inputs, loss.dtype, with_gradient)


def variant_of(objective: str, top: int | None) -> Variant:
    return "eigh" if arguments.needs_eigenvalues(objective, top) else None


@private_operator("scaled_gradient")
def _scaled_gradient(grad: Tensor, gradient: Tensor, dtype: torch.dtype) -> Tensor:
    return gradient.new_empty(gradient.shape, dtype=dtype)


@dataclass
class FusedLoss(Operation):
    kept = slice(1, 2)

    backend: str
    reg: float
    margin: float
    objective: str
    average: bool
    top: int | None
    with_gradient: bool

    def options(self) -> tuple[Any, ...]:
        number = OBJECTIVES.index(self.objective)
        return self.reg, self.margin, number, self.average, self.top, self.with_gradient

    def variant(self) -> Variant:
        return variant_of(self.objective, self.top)

    def backward(self, grads: Tensors, inputs: Any, kept: Tensors) -> Tensors:
        return _scaled_gradient.on(self.backend)(grads[0], kept[0], inputs[-1].dtype).unbind(-3)

    def backward_in_place(self, grads: Tensors, inputs: Any, kept: Tensors) -> Tensors:
        (grad,), (gradient,) = grads, kept
        # A GPU cannot skip the scaling, but on the CPU a new tensor costs up to a quarter of the
        # step.
        suits = gradient.is_cpu and gradient.dtype == inputs[-1].dtype
        if not (suits and may_overwrite(gradient, grad)):
            return self.backward(grads, inputs, kept)
        if not (bool((grad == 1).all()) if grad.dim() else grad.item() == 1):
            gradient.mul_(grad[..., None, None, None])
        return gradient.unbind(-3)
