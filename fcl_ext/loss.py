"""The Fisher loss as a module: two views, more views, or labels."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from fcl_ext import _arguments as arguments
from fcl_ext._gather import gather_batch, has_other_ranks
from fcl_ext._objectives import spectrum_loss, unit_rows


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

    Example:
        >>> criterion = FisherLoss()
        >>> criterion(z1, z2)          # two views, each [*, n, d]
        >>> criterion(z1, z2, z3, z4)  # more views
        >>> criterion(z, labels=y)     # deep LDA, with y of shape [n]
    """

    def __init__(
        self,
        reg: float = arguments.REG,
        margin: float = arguments.MARGIN,
        objective: str = arguments.OBJECTIVE,
        normalize: bool = arguments.NORMALIZE,
        average: bool = True,
        gather_distributed: bool = False,
    ) -> None:
        super().__init__()
        arguments.check_reg(reg)
        arguments.check_objective(objective, margin)
        self.reg = reg
        self.margin = margin
        self.objective = objective
        self.normalize = normalize
        self.average = average
        self.gather_distributed = gather_distributed

    def forward(self, *views: Tensor, labels: Tensor | None = None) -> Tensor:
        """Returns the loss ``[*]``. With labels, all views of a row belong to its label's class."""
        if len(views) < (2 if labels is None else 1):
            raise ValueError(
                f"FisherLoss needs two or more views, or embeddings and labels=, "
                f"but got {len(views)} view(s) and {'no' if labels is None else 'the'} labels"
            )
        if labels is None and views[-1].dim() == 1 and not views[-1].is_floating_point():
            raise ValueError("FisherLoss takes labels by name, as in criterion(z, labels=y)")
        if self.gather_distributed and has_other_ranks():
            _check_batch(views, labels, least_rows=0)
            return self._loss(*gather_batch(views, labels))
        return self._loss(views, labels)

    def _loss(self, views: Sequence[Tensor], labels: Tensor | None) -> Tensor:
        if labels is None and len(views) == 2:
            return torch.ops.fcl.fisher_loss(
                *views, self.reg, self.margin, self.objective, self.normalize, self.average
            )
        _check_batch(views, labels, least_rows=2)
        if labels is None:
            labels = torch.arange(views[0].shape[-2], device=views[0].device)
        return self._class_loss(torch.cat(list(views), dim=-2), labels.long().repeat(len(views)))

    def _class_loss(self, z: Tensor, labels: Tensor) -> Tensor:
        result_type = arguments.compute_type(z)
        # Once rounded to float32, a scatter matrix can have lost the ridge beyond any retry.
        z = z.to(torch.float64 if z.is_cpu or z.is_cuda else result_type)
        if self.normalize:
            z = unit_rows(z)
        rows, width = z.shape[-2:]
        if width > rows:
            # The loss depends on inner products alone, so its gradient lies in the rows' span.
            z = z @ torch.linalg.qr(z.detach().mT).Q
        labels, classes = _renumbered(labels)
        within, between = torch.ops.fcl.class_scatter(z, labels, rows)
        values, _ = torch.ops.fcl.generalized_eigh(between, within, self.reg)
        used = torch.arange(values.shape[-1], 0, -1, device=z.device) < classes
        # One class has no spectrum. Its loss is zero, and its mean must not be 0/0.
        used[-1] = True
        loss = spectrum_loss(values, used, self.margin, self.objective, self.average)
        return (loss * (classes > 1)).to(result_type)

    def extra_repr(self) -> str:
        names = ("reg", "margin", "objective", "normalize", "average", "gather_distributed")
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in names)


def _check_batch(views: Sequence[Tensor], labels: Tensor | None, least_rows: int) -> None:
    for view in views[1:]:
        arguments.checked_views(views[0], view, least_rows)
    if labels is not None:
        arguments.check_labelled(views[0], labels, least_rows=least_rows)


def _renumbered(labels: Tensor) -> tuple[Tensor, Tensor]:
    """Labels below their own count, and the number of classes, without reading the host."""
    ordered = labels.sort().values
    classes = 1 + (ordered[1:] != ordered[:-1]).sum()
    # Negative labels stay as they are, for class_scatter to refuse.
    return torch.where(labels < 0, labels, torch.searchsorted(ordered, labels)), classes
