"""``fcl::fisher_loss``, ``fcl::spectral_loss``, and the operator under ``FisherLoss``."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from fcl_ext.ops import arguments, reference
from fcl_ext.ops.arguments import MARGIN, NORMALIZE, OBJECTIVE, OBJECTIVES, REG, compute_type
from fcl_ext.ops.autograd import Operation, Tensors
from fcl_ext.ops.backend import choose
from fcl_ext.ops.gather import gather_batch
from fcl_ext.ops.modes import may_need_gradient, may_overwrite, needs_gradient
from fcl_ext.ops.registration import Variant, composite_operator, gradient_like, private_operator


@private_operator("loss_and_gradient", shared_at=(1, 2))
def _loss_and_gradient(views: Tensors, *others: Any) -> tuple[Tensor, Tensor]:
    return _loss_shapes(views, with_gradient=others[-1])


@private_operator("pencil_loss_and_gradient")
def _pencil_loss_and_gradient(a: Tensor, b: Tensor, *others: Any) -> tuple[Tensor, Tensor]:
    return _loss_shapes((a, b), with_gradient=others[-1])


def _loss_shapes(inputs: Tensors, with_gradient: bool) -> tuple[Tensor, Tensor]:
    loss = inputs[0].new_empty(inputs[0].shape[:-2], dtype=compute_type(inputs[0]))
    return loss, gradient_like(inputs, loss.dtype, with_gradient)


@private_operator("scaled_gradient")
def _scaled_gradient(grad: Tensor, gradient: Tensor, dtype: torch.dtype) -> Tensor:
    return gradient.new_empty(gradient.shape, dtype=dtype)


@dataclass
class _Loss(Operation):
    """The forward forms the gradient too, which the backward only scales."""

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
        return "eigh" if arguments.needs_eigenvalues(self.objective, self.top) else None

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


@dataclass
class _FisherLoss(_Loss):
    """Its inputs are the labels, the weights and the views."""

    constants = 2

    normalize: bool
    across_ranks: bool

    def forward(self, inputs: Any) -> Tensors:
        operator = _loss_and_gradient.on(self.backend, self.variant())
        return operator(inputs[2:], *inputs[:2], self.normalize, *self.options())

    def variant(self) -> Variant:
        return "ranks" if self.across_ranks else super().variant()

    def plain(self, inputs: Any, kept: Tensors = ()) -> Tensors:
        labels, weights, *views = inputs
        if self.across_ranks:
            views, labels, weights = gather_batch(views, labels, weights)
        options = self.reg, self.margin, self.objective, self.normalize, self.average
        return (reference.grouped_loss(views, labels, *options, top=self.top, weights=weights),)


class _SpectralLoss(_Loss):
    def forward(self, pencil: Tensors) -> Tensors:
        return _pencil_loss_and_gradient.on(self.backend, self.variant())(*pencil, *self.options())

    def plain(self, pencil: Tensors, kept: Tensors = ()) -> Tensors:
        options = self.reg, self.margin, self.objective, self.average, self.top
        return (reference.spectral_loss(pencil[0], pencil[1], *options),)


@composite_operator(
    "_grouped_loss(Tensor[] views, Tensor? labels, float reg, float margin, str objective, "
    "bool normalize, bool average, bool across_ranks, int? top=None, Tensor? weights=None) "
    "-> Tensor"
)
def grouped_loss(
    views: Sequence[Tensor],
    labels: Tensor | None,
    reg: float,
    margin: float,
    objective: str,
    normalize: bool,
    average: bool,
    across_ranks: bool,
    top: int | None = None,
    weights: Tensor | None = None,
) -> Tensor:
    views = arguments.checked_views(views, labels, weights, least_rows=0 if across_ranks else 2)
    arguments.check_reg(reg)
    arguments.check_objective(objective, margin)
    arguments.check_top(top)
    arguments.warn_of_one_column(views[0], normalize)
    if top is not None and top >= views[0].shape[-1]:
        top = None
    needs_eigh = arguments.needs_eigenvalues(objective, top)
    backend = "torch" if across_ranks else choose(views, labels, needs_eigh)
    wanted = may_need_gradient(views)
    call = _FisherLoss(
        backend, reg, margin, objective, average, top, wanted, normalize, across_ranks
    )
    labels = labels if labels is None else labels.long()
    if weights is not None:
        weights = arguments.float_weights(weights, views[0])
        if needs_gradient(weights):
            # The fused gradient is the views' alone.
            return call.plain((labels, weights, *views))[0]
    return call.apply(labels, weights, *views)


@composite_operator(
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
    """The Fisher contrastive loss of two views. ``fcl_ext.FisherLoss`` also takes more, or labels.

    Args:
        z1, z2: ``[*, n, d]``. Row i of both comes from the same sample.
        reg: The ridge added to the within-class scatter.
        margin: For that objective, how far above the least eigenvalue one still counts.
        objective: ``"logdet"``, ``"pillai"``, ``"trace"`` or ``"margin"``.
        normalize: Whether to scale each row to unit length first.
        average: Whether to divide by the number of eigenvalues used.

    Returns:
        ``[*]``, at most 0. It is float64 for float64 views, and otherwise float32.

    Example:
        >>> z1, z2 = torch.randn(2, 256, 16, requires_grad=True)
        >>> torch.ops.fcl.fisher_loss(z1, z2).backward()
        >>> bool(torch.ops.fcl.fisher_loss(z1, z1) < torch.ops.fcl.fisher_loss(z1, z2))
        True
    """
    return grouped_loss((z1, z2), None, reg, margin, objective, normalize, average, False)


@composite_operator(
    f"spectral_loss(Tensor a, Tensor b, float reg={REG}, float margin={MARGIN}, "
    f"str objective='{OBJECTIVE}', bool average=True, int? top=None) -> Tensor"
)
def spectral_loss(
    a: Tensor,
    b: Tensor,
    reg: float = REG,
    margin: float = MARGIN,
    objective: str = OBJECTIVE,
    average: bool = True,
    top: int | None = None,
) -> Tensor:
    """Minus the sum of φ(v) over the eigenvalues of ``a u = v (b + reg I) u``.

    Args:
        a, b: ``[*, d, d]``, whose symmetric parts are read. ``b + reg I`` is positive definite.
        reg: The ridge added to ``b``.
        margin: For that objective, how far above the least positive eigenvalue one still counts.
        objective: φ(v) is log(1 + v) for ``"logdet"`` and v / (1 + v) for ``"pillai"``, which both
            need v > -1. It is v for ``"trace"`` and ``"margin"``.
        average: Whether to divide by the number of eigenvalues used.
        top: How many of the largest eigenvalues count. None counts all d.

    Returns:
        ``[*]``. It is float64 for float64 matrices, and otherwise float32.

    Example:
        >>> a, b = torch.diag(torch.tensor([1.0, 4.0, 8.0])), 4 * torch.eye(3)
        >>> torch.ops.fcl.spectral_loss(a, b, reg=0.0, objective="trace", top=2)
        tensor(-1.5000)
    """
    pencil = arguments.checked_pencil(a, b)
    arguments.check_reg(reg)
    arguments.check_objective(objective, margin)
    arguments.check_top(top, a.shape[-1])
    if top is not None and top == a.shape[-1]:
        top = None
    backend = choose(pencil, needs_eigh=arguments.needs_eigenvalues(objective, top))
    wanted = may_need_gradient(pencil)
    return _SpectralLoss(backend, reg, margin, objective, average, top, wanted).apply(*pencil)
