"""``fcl::fisher_spectrum``."""

from dataclasses import dataclass

import torch
from torch import Tensor

from fcl_ext.ops import arguments, reference
from fcl_ext.ops.arguments import NORMALIZE, REG, compute_type
from fcl_ext.ops.autograd import Operation, Tensors
from fcl_ext.ops.backend import choose
from fcl_ext.ops.modes import are_batched, may_need_gradient
from fcl_ext.ops.registration import composite_operator, gradient_like, private_operator


@private_operator("spectrum")
def _values(views: Tensors, reg: float, normalize: bool) -> Tensor:
    *batch, n, d = views[0].shape
    return views[0].new_empty((*batch, torch.sym_min(n - 1, d)), dtype=compute_type(views[0]))


@private_operator("spectrum_backward")
def _values_backward(grad: Tensor, views: Tensors, reg: float, normalize: bool) -> Tensor:
    return gradient_like(views, views[0].dtype)


@dataclass
class _FisherSpectrum(Operation):
    backend: str
    reg: float
    normalize: bool

    def forward(self, views: Tensors) -> Tensors:
        return (_values.on(self.backend, "eigh")(views, self.reg, self.normalize),)

    def backward(self, grads: Tensors, views: Tensors, kept: Tensors) -> Tensors:
        if are_batched(grads):
            return self.plain_backward(grads, views, kept)
        operator = _values_backward.on(self.backend, "eigh")
        return operator(*grads, views, self.reg, self.normalize).unbind(-3)

    def plain(self, views: Tensors, kept: Tensors = ()) -> Tensors:
        return (reference.fisher_spectrum(views[0], views[1], self.reg, self.normalize),)


@composite_operator(
    f"fisher_spectrum(Tensor z1, Tensor z2, float reg={REG}, bool normalize={NORMALIZE}) -> Tensor"
)
def fisher_spectrum(
    z1: Tensor, z2: Tensor, reg: float = REG, normalize: bool = NORMALIZE
) -> Tensor:
    """The eigenvalues that the Fisher loss rewards: a direction's signal over its noise.

    Args:
        z1, z2: ``[*, n, d]``. Row i of both comes from the same sample.
        reg: The ridge added to the within-class scatter.
        normalize: Whether to scale each row to unit length first.

    Returns:
        ``[*, min(n - 1, d)]``, ascending.

    Example:
        >>> z1, z2 = torch.randn(2, 256, 16)
        >>> spectrum = torch.ops.fcl.fisher_spectrum(z1, z2)
        >>> torch.allclose(-spectrum.log1p().mean(), torch.ops.fcl.fisher_loss(z1, z2))
        True
    """
    views = arguments.checked_views((z1, z2))
    arguments.check_reg(reg)
    arguments.warn_of_one_column(z1, normalize and may_need_gradient(views))
    return _FisherSpectrum(choose(views, needs_eigh=True), reg, normalize).apply(*views)
