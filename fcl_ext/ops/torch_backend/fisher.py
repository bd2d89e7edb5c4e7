"""The Fisher loss, the spectrum and the scatter matrices."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from fcl_ext.ops.arguments import compute_type
from fcl_ext.ops.registration import torch_operator
from fcl_ext.ops.torch_backend.failures import check_weights, labels_in_range, raise_on_cpu
from fcl_ext.ops.torch_backend.forms import FeatureForm, Pair, RowSpanForm, cheaper_form
from fcl_ext.ops.torch_backend.linalg import diagonal, mirrored, nan_unless, widest_type
from fcl_ext.ops.torch_backend.objectives import loss_of
from fcl_ext.ops.torch_backend.rows import Factors

# Unit rows have tr(S_W + S_B) <= 2, so no matrix that is factored has a condition number above
# 1 + 2 / reg. From this reg on, float32 keeps about four digits of the gradient.
LEAST_FLOAT32_REG = 1e-4


def _pose(
    views: Sequence[Tensor],
    reg: float,
    normalize: bool,
    labels: Tensor | None = None,
    weights: Tensor | None = None,
    across_ranks: bool = False,
) -> FeatureForm | RowSpanForm:
    bounded = normalize and reg >= LEAST_FLOAT32_REG
    dtype = compute_type(views[0]) if bounded else widest_type(views[0].device)
    factors = Factors(views, labels, dtype, normalize, weights, across_ranks)
    return cheaper_form(factors, reg, bounded)


def _check_solved(form: FeatureForm | RowSpanForm, views: Sequence[Tensor], reg: float) -> None:
    rows, width = views[0].shape[-2:]
    advice = f". Raise reg or normalize the rows; got reg={reg:g} for views of {rows} x {width}"
    # Any rank's NaN reaches the centre, so that all ranks raise or none does.
    inputs = [form.factors.centre] if form.factors.across_ranks else [*views, form.factors.sizes]
    raise_on_cpu(form.valid, inputs, "S_W + reg * I is singular or overflows", advice)


def _loss_and_gradient(
    views: Sequence[Tensor],
    labels: Tensor | None,
    weights: Tensor | None,
    normalize: bool,
    reg: float,
    margin: float,
    objective: int,
    average: bool,
    top: int | None,
    with_gradient: bool,
    across_ranks: bool = False,
) -> Pair:
    in_range = labels_in_range(labels, -1)
    if not across_ranks:  # One rank cannot raise while the others wait for it.
        check_weights(weights)
    form = _pose(views, reg, normalize, labels, weights, across_ranks)
    form.valid &= in_range
    rows, dtype = form.factors.rows, compute_type(views[0])
    classes = rows.new_zeros(()) + form.factors.classes
    if across_ranks and weights is None and classes.is_cpu and classes < 2:
        raise ValueError(f"the ranks need 2 rows or more together, but got {classes:.0f}")
    rank = (classes - 1).clamp(0, rows.shape[-1])
    loss, backward = loss_of(form, rank, margin, objective, average, top)
    _check_solved(form, views, reg)
    loss = loss.to(dtype)
    if not with_gradient:
        return loss, loss.new_empty((*rows.shape[:-2], 0, rows.shape[-1]))
    # DistributedDataParallel divides the sum of the ranks' gradients by their number.
    gradients = backward(form.factors.ranks.size)
    return loss, form.factors.backward(*gradients).to(dtype)


torch_operator("loss_and_gradient")(_loss_and_gradient)
torch_operator("loss_and_gradient", "eigh")(_loss_and_gradient)
torch_operator("loss_and_gradient", "ranks")(partial(_loss_and_gradient, across_ranks=True))


@torch_operator("scaled_gradient")
def _scaled_gradient(grad: Tensor, gradient: Tensor, dtype: torch.dtype) -> Tensor:
    return (gradient * grad[..., None, None, None]).to(dtype).contiguous()


@torch_operator("spectrum", "eigh")
def _spectrum(views: Sequence[Tensor], reg: float, normalize: bool) -> Tensor:
    form = _pose(views, reg, normalize)
    rows, width = views[0].shape[-2:]
    values = form.eigenpairs()[0][..., -min(rows - 1, width) :]
    _check_solved(form, views, reg)
    return nan_unless(form.valid, values).to(compute_type(views[0])).contiguous()


@torch_operator("spectrum_backward", "eigh")
def _spectrum_backward(
    grad: Tensor, views: Sequence[Tensor], reg: float, normalize: bool
) -> Tensor:
    form = _pose(views, reg, normalize)
    values, backward = form.eigenpairs()
    slopes = torch.nn.functional.pad(grad.to(values.dtype), (values.shape[-1] - grad.shape[-1], 0))
    return form.factors.backward(*backward(nan_unless(form.valid, slopes))).to(views[0].dtype)


def _scatter_form(views: Sequence[Tensor], labels: Tensor | None) -> FeatureForm:
    return FeatureForm(Factors(views, labels, compute_type(views[0])), 0, bounded=True)


@torch_operator("scatter_matrices")
def _scatter_matrices(views: Sequence[Tensor], labels: Tensor | None, num_classes: int) -> Pair:
    valid = labels_in_range(labels, num_classes)
    form = _scatter_form(views, labels)
    within, between = (mirrored(each * form.factors.scale) for each in form.moments())
    valid = valid & (diagonal(within) + diagonal(between)).isfinite().all(-1)
    return nan_unless(valid, within).contiguous(), nan_unless(valid, between).contiguous()


@torch_operator("scatter_matrices_backward")
def _scatter_matrices_backward(
    grad_within: Tensor,
    grad_between: Tensor,
    views: Sequence[Tensor],
    labels: Tensor | None,
    num_classes: int,
) -> Tensor:
    form = _scatter_form(views, labels)
    weight = nan_unless(form.valid & labels_in_range(labels, num_classes), grad_within.new_ones(()))
    p, q = grad_between + grad_between.mT, -(grad_within + grad_within.mT)
    gradients = form.backward_of_pencil(p, q, weight[..., None, None] * (form.factors.scale / 2))
    return form.factors.backward(*gradients).to(views[0].dtype)
