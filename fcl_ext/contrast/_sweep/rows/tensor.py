"""Rows of a dense tensor, which are read on its own device."""

import torch
from torch import Tensor

from fcl_ext.contrast._sweep.products import working_device
from fcl_ext.contrast._sweep.rows.base import Rows, work_type


class TensorRows(Rows):
    def __init__(self, values: Tensor) -> None:
        super().__init__(values.detach(), work_type(values.dtype), values.device)
        self.reads_in_place = values.is_cpu and values.dtype == self.dtype

    def read(self, dtype: torch.dtype) -> Tensor:
        index = self._index
        chosen = index if isinstance(index, slice) else torch.from_numpy(index).to(self.device)
        return self.values[chosen].to(working_device(self.device, dtype)).to(dtype)
