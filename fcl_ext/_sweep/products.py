"""The steps that touch every row: native on the CPU, and torch's own products on other devices.

Everything else is small enough for the host, where it is kept in NumPy arrays.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, from_numpy

CPU = torch.device("cpu")


def is_native(device: torch.device) -> bool:
    return device.type == "cpu"


def device_product(left: Tensor, right: Tensor) -> Tensor:
    """``left @ right.T`` in the operands' own precision, on the device of ``left``."""
    with torch.autocast(left.device.type, enabled=False):
        return left @ right.to(left.device).T


def product(left: NDArray, right: NDArray, device: torch.device = CPU) -> NDArray:
    """``left @ right.T``. Unlike a BLAS, the CPU gives the same bits for any thread count."""
    if is_native(device):
        return torch.ops.fcl._row_products(from_numpy(left), from_numpy(right)).numpy()
    return device_product(from_numpy(left).to(device), from_numpy(right)).cpu().numpy()


def row_basis(rows: NDArray, extra: int, device: torch.device) -> NDArray:
    """Orthonormal rows that span ``rows`` and at least ``extra`` further directions."""
    if is_native(device):
        return torch.ops.fcl._row_basis(from_numpy(rows), extra).numpy()
    padded = from_numpy(np.pad(rows, ((0, extra), (0, 0)))).to(device)
    return torch.linalg.qr(padded.T).Q.T.contiguous().cpu().numpy()
