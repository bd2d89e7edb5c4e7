"""A QR factorisation that survives repeated rows."""

import torch
from torch import Tensor


def qr_of_rows(rows: Tensor, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    """Orthonormal rows that span ``rows``, ``[n, d]`` with n ≤ d, and the rows' coordinates."""
    # Each copy of a row leaves ε of the last one's remainder, and torch's QR on Arm gives NaN once
    # that underflows. A rounding error in another place of each row keeps the copies apart.
    apart = rows.clone()
    apart.diagonal().add_(rows.abs().amax(1), alpha=torch.finfo(rows.dtype).eps)
    basis, coordinates = torch.linalg.qr(apart.T, mode)
    return basis.t(), coordinates.T
