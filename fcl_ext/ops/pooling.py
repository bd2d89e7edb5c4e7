"""The loss of all ranks' rows from one collective, whose size no rank's number of rows changes.

Each rank takes the moments of its own rows, all solve the pooled pencil alike, and each takes its
slopes back to its own rows. The number of rows stays on the device, so nothing waits for it.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from fcl_ext._common.precision import without_rounding
from fcl_ext._common.ranks import Ranks
from fcl_ext.ops.arguments import OBJECTIVES, compute_type
from fcl_ext.ops.backend import choose
from fcl_ext.ops.fused_loss import variant_of
from fcl_ext.ops.scatter import moments, moments_backward
from fcl_ext.ops.spectral import pencil_loss_and_gradient
from fcl_ext.ops.torch_backend.fisher import is_bounded
from fcl_ext.ops.torch_backend.linalg import widest_type

# Wider batches usually have fewer rows than columns, so their rows are less to send, and are solved
# in their own span.
MOST_POOLED_COLUMNS = 1024


class _Pool(NamedTuple):
    within: Tensor
    between: Tensor
    samples: Tensor  # Those that have a weight.
    own_share: Tensor
    own_shift: Tensor  # This rank's mean less that of all.


def pooled_loss_and_gradient(
    views: Sequence[Tensor],
    weights: Tensor | None,
    normalize: bool,
    reg: float,
    margin: float,
    objective: int,
    average: bool,
    top: int | None,
    with_gradient: bool,
) -> tuple[Tensor, Tensor]:
    ranks, name, device = Ranks.if_running(), OBJECTIVES[objective], views[0].device
    *batch, rows, width = views[0].shape
    result_type = compute_type(views[0])
    # In float32, the rounding in a null direction of S_B could pass for the margin's anchor.
    if name == "margin" or not is_bounded(normalize, reg):
        views = [view.to(widest_type(device)) for view in views]
    if weights is not None:
        # One rank cannot raise while the others wait for it.
        weights = weights.to(widest_type(device)).masked_fill(weights < 0, torch.nan)

    backend = choose(views, only_scatter=True)
    own = moments.on(backend)(views, weights, normalize) if rows else None
    with without_rounding(device):
        pool = _pooled(own, views[0], weights, ranks)
    if weights is None and pool.samples.is_cpu and pool.samples < 2:
        raise ValueError(f"the ranks need 2 rows or more together, but got {pool.samples:.0f}")

    pencil, variant = (pool.between, pool.within), variant_of(name, top)
    solve = pencil_loss_and_gradient.on(choose(pencil, needs_eigh=variant == "eigh"), variant)
    wanted = with_gradient and rows > 0
    loss, slopes = solve(*pencil, pool.samples, 0.0, reg, margin, objective, average, top, wanted)
    if not wanted:
        return loss.to(result_type), loss.new_empty(*batch, len(views), 0, width, dtype=result_type)
    # DistributedDataParallel divides the sum of the ranks' gradients by their number.
    of_between, of_within = slopes.mul_(pool.own_share * ranks.size).unbind(-3)
    gradient = moments_backward.on(backend)(
        of_within, of_between, pool.own_shift, views, weights, normalize
    )
    return loss.to(result_type), gradient.to(result_type)


def _pooled(
    own: Sequence[Tensor] | None, view: Tensor, weights: Tensor | None, ranks: Ranks
) -> _Pool:
    """The ranks' sum adds the matrices, and gathers the means and the sizes, each in its place."""
    *batch, rows, width = view.shape
    dtype = compute_type(view)
    square = *batch, width, width
    shapes = square, square, (*batch, ranks.size, 2, width), (ranks.size, 2)
    lengths = list(map(math.prod, shapes))
    packet = view.new_zeros(sum(lengths), dtype=dtype if weights is None else weights.dtype)
    within, between, means, sizes = map(Tensor.view, packet.split_with_sizes(lengths), shapes)
    if own is not None:
        own_mass: Tensor | int = rows
        if weights is None:
            sizes[ranks.own].fill_(rows)
        else:
            own_mass = weights.sum()
            sizes[ranks.own] = torch.stack([own_mass, weights.sign().sum()])
        torch.mul(own[0].to(packet.dtype), own_mass, out=within)
        torch.mul(own[1].to(packet.dtype), own_mass, out=between)
        means.select(-3, ranks.own).copy_(own[2])
    ranks.sum(packet)

    mass, samples = sizes.sum(0).unbind()
    mass = mass.clamp_min(torch.finfo(mass.dtype).tiny)
    shares, (origins, offsets) = sizes[:, :1].T / mass, means.unbind(-2)
    # A mean comes as a row and an offset from it, so that a large one costs no digits.
    shifts = (origins - shares @ origins).add_(offsets)
    shifts -= shares @ shifts
    within.div_(mass)
    between.div_(mass).add_((shifts.mT * shares) @ shifts, alpha=2)
    found = within, between, samples, shares[0, ranks.own], shifts.select(-2, ranks.own)
    return _Pool(*(each.to(dtype) for each in found))
