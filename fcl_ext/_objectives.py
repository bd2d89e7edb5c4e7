"""Plain PyTorch steps that the reference, the labelled loss and large CUDA problems share."""

import torch
from torch import Tensor

from fcl_ext._arguments import NULL_SHARE


def unit_rows(z: Tensor) -> Tensor:
    """Rows of unit length. A row of zeros stays zero and gets a zero gradient."""
    norm = torch.linalg.vector_norm(z, dim=-1, keepdim=True)
    return z * norm.masked_fill(norm == 0, torch.inf).reciprocal()


def within_margin(values: Tensor, used: Tensor, margin: float) -> Tensor:
    """Which of the used, ascending eigenvalues lie within the margin of the least non-null one."""
    live = used & (values > NULL_SHARE * values[..., -1:])
    least = values.masked_fill(~live, torch.inf).amin(-1, keepdim=True)
    # Written as a difference, so that a margin below one ulp still holds the least; and as a
    # negation, so that a NaN is kept.
    return used & ~(values - least >= margin)


def spectrum_loss(
    values: Tensor, used: Tensor, margin: float, objective: str, average: bool
) -> Tensor:
    """The loss from ascending eigenvalues, of which only those marked as used can count."""
    if objective == "margin":
        used = within_margin(values.detach(), used, margin)
    values = values.masked_fill(~used, 0)
    if objective == "pillai":
        values = values / (1 + values)
    elif objective == "logdet":
        values = values.log1p()
    return -values.sum(-1) / used.sum(-1) if average else -values.sum(-1)
