"""``fcl::fisher_loss``, and the operator under ``FisherLoss``."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from fcl_ext.ops import arguments, reference
from fcl_ext.ops.arguments import MARGIN, NORMALIZE, OBJECTIVE, REG
from fcl_ext.ops.autograd import Tensors
from fcl_ext.ops.backend import choose
from fcl_ext.ops.fused_loss import FusedLoss, loss_shapes
from fcl_ext.ops.gather import gather_batch
from fcl_ext.ops.modes import may_need_gradient, needs_gradient
from fcl_ext.ops.pooling import pooled_loss_and_gradient
from fcl_ext.ops.registration import composite_operator, private_operator, python_operator


@private_operator("loss_and_gradient", shared_at=(1, 2))
def _loss_and_gradient(views: Tensors, *others: Any) -> tuple[Tensor, Tensor]:
    return loss_shapes(views, with_gradient=others[-1])


@python_operator(
    "pooled_loss_and_gradient(Tensor[] views, Tensor? weights, bool normalize, float reg, "
    "float margin, int objective, bool average, int? top, bool with_gradient) -> (Tensor, Tensor)",
    pooled_loss_and_gradient,
    shared_at=(1,),
)
def _pooled_loss_and_gradient(views: Tensors, *others: Any) -> tuple[Tensor, Tensor]:
    return loss_shapes(views, with_gradient=others[-1])


@dataclass
class _FisherLoss(FusedLoss):
    """Its inputs are the labels, the weights and the views."""

    constants = 2

    normalize: bool
    across_ranks: bool

    def forward(self, inputs: Any) -> Tensors:
        if self.across_ranks:
            return _pooled_loss_and_gradient(inputs[2:], inputs[1], self.normalize, *self.options())
        operator = _loss_and_gradient.on(self.backend, self.variant())
        return operator(inputs[2:], *inputs[:2], self.normalize, *self.options())

    def plain(self, inputs: Any, kept: Tensors = ()) -> Tensors:
        labels, weights, *views = inputs
        if self.across_ranks:
            views, labels, weights = gather_batch(views, labels, weights)
        options = self.reg, self.margin, self.objective, self.normalize, self.average
        return (reference.grouped_loss(views, labels, *options, top=self.top, weights=weights),)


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
    # Across ranks the rows only give moments, and pooling chooses the solver itself.
    backend = choose(views, labels, needs_eigh, only_scatter=across_ranks)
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
