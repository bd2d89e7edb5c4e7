"""The Fisher loss as a module: two views, more views, or labels."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fcl_ext._common.ranks import Ranks
from fcl_ext.ops import arguments
from fcl_ext.ops.gather import gather_batch
from fcl_ext.ops.pooling import MOST_POOLED_COLUMNS


class FisherLoss(nn.Module):
    """The Fisher contrastive loss, of the paper "Fisher Contrastive Learning".

    It solves ``S_B u = v (S_W + reg I) u`` for the embeddings' between- and within-class scatter,
    where the views of one sample form a class, and rewards large eigenvalues v.

    Args:
        reg: The ridge added to the within-class scatter.
        margin: For that objective, how far above the least eigenvalue one still counts.
        objective: ``"logdet"``, ``"pillai"``, ``"trace"`` or ``"margin"``.
        normalize: Whether to scale each row to unit length first.
        average: Whether to divide by the number of eigenvalues used.
        gather_distributed: Whether to join the rows of all ranks. Under DistributedDataParallel the
            parameters then get the gradient that one process would on the joined batch.
        top: How many of the largest eigenvalues count, at most. None counts all.

    Shape:
        - Views: ``[*, n, d]`` each, for n samples of d columns. They may come as one list.
        - ``labels``: ``[n]`` integers from 0 up. With them, one view is enough.
        - ``weights``: ``[n]`` numbers from 0 up, which say how many times each sample counts.
        - Output: ``[*]``, at most 0.

    Example:
        >>> criterion = FisherLoss()
        >>> z1, z2, z3 = torch.randn(3, 256, 16, requires_grad=True)
        >>> criterion(z1, z2, z3).backward()
        >>> deep_lda = criterion(z1, labels=torch.arange(256) % 10)
        >>> torch.allclose(criterion(z1, z2, weights=torch.full((256,), 3)), criterion(z1, z2))
        True
    """

    # For a module that was pickled without it.
    top: int | None = None

    def __init__(
        self,
        reg: float = arguments.REG,
        margin: float = arguments.MARGIN,
        objective: str = arguments.OBJECTIVE,
        normalize: bool = arguments.NORMALIZE,
        average: bool = True,
        gather_distributed: bool = False,
        top: int | None = None,
    ) -> None:
        super().__init__()
        arguments.check_reg(reg)
        arguments.check_objective(objective, margin)
        arguments.check_top(top)
        self.reg = reg
        self.margin = margin
        self.objective = objective
        self.normalize = normalize
        self.average = average
        self.gather_distributed = gather_distributed
        self.top = top

    def forward(
        self,
        *views: Tensor | Sequence[Tensor],
        labels: Tensor | None = None,
        weights: Tensor | None = None,
    ) -> Tensor:
        """Returns the loss ``[*]``. With labels, all views of a row belong to its label's class."""
        for name, given in ("labels", labels), ("weights", weights):
            if given is not None and not isinstance(given, Tensor):
                kind = type(given).__name__
                raise TypeError(f"FisherLoss takes {name} as a tensor, but got {kind}")
        rows = _listed(views, labels)
        across_ranks = Ranks.if_running(self.gather_distributed).size > 1
        # Classes span ranks, and the ranks must agree on this without asking one another.
        if across_ranks and (labels is not None or _is_wide(rows[0])):
            # Checked here, since a collective would hang on what does not fit together.
            own = arguments.checked_views(rows, labels, weights, least_rows=0)
            (rows, labels, weights), across_ranks = gather_batch(own, labels, weights), False
        options = self.reg, self.margin, self.objective, self.normalize, self.average
        is_pair = len(rows) == 2 and labels is None and not across_ranks
        if is_pair and weights is None and self.top is None:
            return torch.ops.fcl.fisher_loss(*rows, *options)
        return torch.ops.fcl._grouped_loss(rows, labels, *options, across_ranks, self.top, weights)

    def extra_repr(self) -> str:
        names = ("reg", "margin", "objective", "normalize", "average", "gather_distributed", "top")
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)


def _is_wide(view: Tensor) -> bool:
    return view.dim() > 0 and view.shape[-1] > MOST_POOLED_COLUMNS


def _listed(views: Sequence[Any], labels: Tensor | None) -> list[Tensor]:
    rows = list(views[0] if len(views) == 1 and isinstance(views[0], (list, tuple)) else views)
    for view in rows:
        if not isinstance(view, Tensor):
            raise TypeError(
                f"FisherLoss takes tensors, or one list of them, but got {type(view).__name__}"
            )
    if len(rows) < (2 if labels is None else 1):
        stacked = len(rows) == 1 and rows[0].dim() == 3
        raise ValueError(
            f"FisherLoss needs two or more views, or embeddings and labels=, "
            f"but got {len(rows)} view(s) and {'no' if labels is None else 'the'} labels"
            + (f". {arguments.STACKED_VIEWS})" if stacked else "")
        )
    if labels is None and rows[-1].dim() == 1 and not rows[-1].is_floating_point():
        raise ValueError("FisherLoss takes labels by name, as in criterion(z, labels=y)")
    return rows
