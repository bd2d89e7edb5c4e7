"""Joins the ranks' rows, for the problems whose scatter matrices the ranks cannot just add up."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from fcl_ext._common.ranks import Ranks
from fcl_ext.ops.arguments import float_weights
from fcl_ext.ops.row_counts import row_counts


def gather_batch(
    views: Sequence[Tensor], labels: Tensor | None = None, weights: Tensor | None = None
) -> tuple[list[Tensor], Tensor | None, Tensor | None]:
    """Every rank's rows in rank order. Ranks may hold different numbers of rows, or none."""
    count = torch.compiler.disable(row_counts) if torch.compiler.is_compiling() else row_counts
    counts = count(views[0].shape[-2], views[0].device)

    def joined(rows: Tensor) -> Tensor:
        return _Exchange.apply(rows, counts, True)

    if labels is not None:
        labels = joined(labels.long()[:, None])[:, 0]
    if weights is not None:
        weights = joined(float_weights(weights, views[0])[:, None])[:, 0]
    return list(joined(torch.stack(list(views)))), labels, weights


class _Exchange(Function):
    """Joins the ranks' rows ``[*, n, d]``, or does the adjoint. Each is the other's derivative.

    The adjoint sums the ranks' gradients and takes this rank's rows. What follows a join is the
    same on every rank, so that sum is a multiple of each one's, and nothing has to be sent.
    """

    @staticmethod
    def forward(rows: Tensor, counts: Sequence[int], joins: bool) -> Tensor:
        ranks = Ranks.if_running()
        if not joins:
            return rows.split(list(counts), -2)[ranks.own] * ranks.size
        padded = torch.nn.functional.pad(rows, (0, 0, 0, max(counts) - rows.shape[-2]))
        parts = zip(ranks.gather_tensors(padded.contiguous()), counts, strict=True)
        return torch.cat([part[..., :count, :] for part, count in parts], -2)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _, ctx.counts, ctx.joins = inputs

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Exchange.apply(grad, ctx.counts, not ctx.joins), None, None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: None) -> Tensor:
        return _Exchange.apply(tangent, ctx.counts, ctx.joins)

    @staticmethod
    def vmap(info: Any, dims: tuple[Any, ...], rows: Tensor, *options: Any) -> tuple[Tensor, int]:
        return _Exchange.apply(rows.movedim(dims[0], 0), *options), 0
