"""The steps that touch every row: native on the CPU, and torch's own products on other devices.

Everything else is small enough for the host, where it is kept in NumPy arrays.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, from_numpy

from fcl_ext._common.precision import full_precision
from fcl_ext._common.qr import qr_of_rows
from fcl_ext.ops.torch_backend.linalg import widest_type

CPU = torch.device("cpu")
# A native call cannot be interrupted, so none is given many more multiply-adds than this.
_WORK_PER_CALL = 1e10


def is_native(device: torch.device) -> bool:
    return device.type == "cpu"


def working_device(device: torch.device, dtype: torch.dtype) -> torch.device:
    """The device itself, unless it lacks this type, as Apple's lack float64."""
    return CPU if dtype == torch.float64 and widest_type(device) != dtype else device


def device_product(left: Tensor, right: Tensor) -> Tensor:
    """``left @ right.T`` in the operands' own precision, on the device of ``left``."""
    with full_precision(left.device):
        return left @ right.to(left.device).T


def product(left: NDArray, right: NDArray, device: torch.device = CPU) -> NDArray:
    """``left @ right.T``. Unlike a BLAS, the CPU gives the same bits for any thread count."""
    if not is_native(device):
        return device_product(from_numpy(left).to(device), from_numpy(right)).cpu().numpy()
    multiply = torch.ops.fcl._row_products
    if len(left) * right.size <= _WORK_PER_CALL:
        return multiply(from_numpy(left), from_numpy(right)).numpy()
    # Square tiles read the operands least often.
    side = max(1, int((_WORK_PER_CALL / left.shape[1]) ** 0.5))
    down, across = (from_numpy(each).split(side) for each in (left, right))
    return np.block([[multiply(rows, others).numpy() for others in across] for rows in down])


def eigh(matrices: NDArray) -> tuple[NDArray, NDArray]:
    """As NumPy's, whose threads would go on spinning, and halve the speed of the next pass."""
    values, vectors = torch.ops.fcl._generalized_eigh(from_numpy(matrices))
    return values.numpy(), vectors.numpy()


def row_basis(rows: NDArray, extra: int, device: torch.device) -> NDArray:
    """Orthonormal rows that span ``rows`` and at least ``extra`` further directions."""
    basis = from_numpy(np.ascontiguousarray(np.pad(rows, ((0, extra), (0, 0)))))
    if not is_native(device):
        return qr_of_rows(basis.to(device))[0].contiguous().cpu().numpy()
    step = max(1, int(_WORK_PER_CALL / (2 * basis.numel())))
    for done in range(0, len(basis), step):
        torch.ops.fcl._extend_basis(basis[: done + step], done)
    return basis.numpy()


def rough_span(rows: NDArray, device: torch.device) -> tuple[NDArray, NDArray] | None:
    """A basis and the rows' coordinates from one Cholesky factor, at a third of the exact cost.

    The shift that makes the factor exist shortens the directions in which the rows hardly vary.
    """
    table = from_numpy(rows).to(device)
    gram = device_product(table, table)
    gram.diagonal().add_(gram.trace() * torch.finfo(gram.dtype).eps)
    factor, failed = torch.linalg.cholesky_ex(gram)
    if failed:
        return None
    # Solved from the right, the result comes out in rows and needs no copy.
    basis = torch.linalg.solve_triangular(factor.T, table.T, upper=True, left=False).T
    return basis.cpu().numpy(), factor.contiguous().cpu().numpy()
