"""Every objective of the torch back end. Only a loss that selects eigenvalues needs them."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from fcl_ext.ops.arguments import OBJECTIVES, needs_eigenvalues
from fcl_ext.ops.steps import selected
from fcl_ext.ops.torch_backend.forms import Form, Pair, PencilForm
from fcl_ext.ops.torch_backend.linalg import diagonal, gram, identity_like


class Reward(NamedTuple):
    total: Tensor  # The sum of φ(v).
    backward: Callable[[Tensor], Pair]  # From a weight [*, 1, 1] to the form's gradients.


def _trace(form: Form) -> Reward:
    reduced, backward = form.reduce()
    return Reward(diagonal(reduced).sum(-1), lambda w: backward(w * identity_like(reduced)))


def _pillai(form: Form) -> Reward:
    if not isinstance(form, PencilForm):
        reduced, backward = form.reduce()
        inverse = form.factor(reduced, 1).inverse()
        return Reward((inverse * reduced).sum((-2, -1)), lambda w: backward(w * gram(inverse)))
    within, between = form.moments()
    total = form.factor(within + between, form.ridge)
    share = total.whiten(between)

    def gradients(weight: Tensor) -> Pair:
        # The two shares sum to the identity, but subtracting either would cancel.
        diagonal(within).add_(form.ridge)
        rest = total.whiten(within)
        return form.backward_of_pencil(total.unwhiten(rest), total.unwhiten(share), weight)

    return Reward(diagonal(share).sum(-1), gradients)


def _logdet(form: Form) -> Reward:
    if not isinstance(form, PencilForm):
        reduced, backward = form.reduce()
        factor = form.factor(reduced, 1)
        # Each squared pivot less 1, which keeps its digits on nearly collapsed rows.
        excess = diagonal(reduced) - factor.lower.tril(-1).square().sum(-1)
        return Reward(excess.log1p().sum(-1), lambda w: backward(w * factor.inverse()))
    within, between = form.moments()
    part, total = (form.factor(each, form.ridge) for each in (within, within + between))
    # For factors P of A and L of T = A + S_B, the diagonal of L⁻¹ S_B P⁻ᵀ is r - 1 / r with r the
    # ratio of the pivots. So neither log r nor A⁻¹ - T⁻¹ needs a difference.
    mixed = total.solve(part.solve(between).mT)

    def gradients(weight: Tensor) -> Pair:
        difference = part.solve_transposed(total.solve_transposed(mixed).mT)
        return form.backward_of_pencil(total.inverse(), difference, weight)

    return Reward(2 * (diagonal(mixed) / 2).asinh().sum(-1), gradients)


class _Objective(NamedTuple):
    of_each: Callable[[Tensor], Pair]  # φ(v) and its derivative.
    of_all: Callable[[Form], Reward]


_OBJECTIVES = {
    "margin": _Objective(lambda v: (v, torch.ones_like(v)), _trace),
    "trace": _Objective(lambda v: (v, torch.ones_like(v)), _trace),
    "pillai": _Objective(
        lambda v: ((v / (1 + v)).where(v > -1, torch.nan), (1 + v) ** -2), _pillai
    ),
    "logdet": _Objective(lambda v: (v.log1p(), 1 / (1 + v)), _logdet),
}


def loss_of(
    form: Form, rank: Tensor, margin: float, objective: int, average: bool, top: int | None
) -> tuple[Tensor, Callable[[], Pair]]:
    """The loss of the ``rank`` largest eigenvalues, and what gives its gradients.

    Both are NaN for the problems that ``form.valid`` then leaves out.
    """
    name = OBJECTIVES[objective]
    if needs_eigenvalues(name, top):
        values, backward = form.eigenpairs()
        used = selected(values, rank, top, margin if name == "margin" else None)
        rewards, slopes = _OBJECTIVES[name].of_each(values.where(used, 0))
        reward = Reward(rewards.sum(-1), lambda w: backward(slopes * used * w[..., 0]))
        terms = used.sum(-1).to(rank.dtype)
    else:
        reward, terms = _OBJECTIVES[name].of_all(form), rank
    form.valid &= reward.total.isfinite()
    weight = -terms.clamp_max(1)  # One class has no spectrum, and no loss.
    weight = weight / terms.clamp_min(1) if average else weight
    weight = weight.where(form.valid, torch.nan)
    return weight * reward.total, lambda: reward.backward(weight[..., None, None])
