"""Rows of an array or a memory map."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fcl_ext.contrast._sweep.rows.base import Rows, as_numpy_type, as_torch_type


class DenseRows(Rows):
    def __init__(self, values: NDArray) -> None:
        super().__init__(values, as_torch_type(values.dtype))

    @classmethod
    def copy_of(cls, rows: Rows) -> "DenseRows":
        """Any rows as one array of their working type."""
        values = np.empty((rows.count, rows.features), as_numpy_type(rows.dtype))
        for span, chunk in rows.chunks(rows.dtype):
            values[span] = chunk.cpu().numpy()
        return cls(values)

    def read(self, dtype: torch.dtype) -> Tensor:
        return as_tensor(self.values[self._index], dtype)


def as_tensor(values: NDArray, dtype: torch.dtype) -> Tensor:
    # torch takes neither read-only memory nor negative strides.
    return torch.from_numpy(np.require(values, as_numpy_type(dtype), ["C", "A", "W", "E"]))
