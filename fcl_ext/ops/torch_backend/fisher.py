"""The Fisher loss and the spectrum."""

from collections.abc import Sequence
from itertools import chain

import torch
from torch import Tensor

from fcl_ext.ops.arguments import compute_type
from fcl_ext.ops.registration import torch_operator
from fcl_ext.ops.torch_backend.failures import (
    SINGULAR,
    check_weights,
    labels_in_range,
    raise_on_cpu,
)
from fcl_ext.ops.torch_backend.forms import FeatureForm, Pair, RowSpanForm, cheaper_form
from fcl_ext.ops.torch_backend.linalg import nan_unless, widest_type
from fcl_ext.ops.torch_backend.objectives import loss_of
from fcl_ext.ops.torch_backend.rows import Factors

# Unit rows have tr(S_W + S_B) <= 2, so no matrix that is factored has a condition number above
# 1 + 2 / reg. From this reg on, float32 keeps about four digits of the gradient.
LEAST_FLOAT32_REG = 1e-4


def is_bounded(normalize: bool, reg: float) -> bool:
    return normalize and reg >= LEAST_FLOAT32_REG


def _pose(
    views: Sequence[Tensor],
    reg: float,
    normalize: bool,
    labels: Tensor | None = None,
    weights: Tensor | None = None,
) -> FeatureForm | RowSpanForm:
    bounded = is_bounded(normalize, reg)
    dtype = compute_type(views[0]) if bounded else widest_type(views[0].device)
    factors = Factors(views, labels, dtype, normalize, weights)
    return cheaper_form(factors, reg, bounded)


def _check_solved(form: FeatureForm | RowSpanForm, views: Sequence[Tensor], reg: float) -> None:
    rows, width = views[0].shape[-2:]
    advice = f". Raise reg or normalize the rows; got reg={reg:g} for views of {rows} x {width}"
    # Lazily, since only a failure needs these copies.
    inputs = chain(map(form.factors.counted, views), [form.factors.sizes])
    raise_on_cpu(form.valid, inputs, SINGULAR, advice)


@torch_operator("loss_and_gradient")
@torch_operator("loss_and_gradient", "eigh")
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
) -> Pair:
    in_range = labels_in_range(labels, -1)
    check_weights(weights)
    form = _pose(views, reg, normalize, labels, weights)
    form.valid &= in_range
    rows, dtype = form.factors.rows, compute_type(views[0])
    classes = rows.new_zeros(()) + form.factors.classes
    rank = (classes - 1).clamp(0, rows.shape[-1])
    loss, backward = loss_of(form, rank, margin, objective, average, top)
    _check_solved(form, views, reg)
    loss = loss.to(dtype)
    if not with_gradient:
        return loss, loss.new_empty((*rows.shape[:-2], 0, rows.shape[-1]))
    return loss, form.factors.backward(*backward()).to(dtype)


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
