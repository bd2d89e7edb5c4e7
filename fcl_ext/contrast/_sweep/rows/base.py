"""What a fit may ask of its rows. Answers come a chunk at a time, so no step copies them all."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fcl_ext.contrast._sweep.moments import Moments, check_finite
from fcl_ext.contrast._sweep.products import CPU, device_product, product, working_device

# Bounds the copies made of a memory map, and the wait after Ctrl-C.
CHUNK_BYTES = 32 << 20


def chunk_ranges(rows: int, features: int, itemsize: int = 8) -> Iterator[slice]:
    # Each row also brings a group number, and a few copies of its label on the way to it.
    step = max(1, CHUNK_BYTES // (features * itemsize + 32))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def work_type(*dtypes: torch.dtype) -> torch.dtype:
    """float32 where that holds every value of these types, and is what they ask for."""
    narrow = all(dtype.is_floating_point and dtype != torch.float64 for dtype in dtypes)
    return torch.float32 if narrow else torch.float64


def as_numpy_type(dtype: torch.dtype) -> np.dtype:
    return np.dtype(f"f{dtype.itemsize}")


def as_torch_type(dtype: np.dtype) -> torch.dtype:
    return torch.float32 if dtype.kind == "f" and dtype.itemsize <= 4 else torch.float64


class Rows(ABC):
    """Some or all rows of a caller's matrix, which is shared and never written to.

    A form must give ``read``. Everything else follows from it, unless the form has a faster way.
    """

    is_sparse = False
    is_rough = False  # These are for a refit, in which sampling error dwarfs a few lost digits.
    reads_in_place = True  # Otherwise each reading converts the values.
    name = "X"  # for messages
    feature_names: list[Any]

    def __init__(self, values: Any, dtype: torch.dtype, device: torch.device = CPU) -> None:
        self.values, self.dtype, self.device = values, dtype, device
        self.features: int = values.shape[1]
        self.feature_names = []
        self._numbers: range | NDArray = range(values.shape[0])

    @property
    def count(self) -> int:
        return len(self._numbers)

    def take(self, chosen: slice | NDArray) -> "Rows":
        """The rows that a slice, a mask or their numbers select. Nothing is read yet."""
        part, numbers = copy.copy(self), self._numbers
        if isinstance(numbers, range) and not isinstance(chosen, slice):
            numbers = np.arange(numbers.start, numbers.stop)
        part._numbers = numbers[chosen]
        return part

    @abstractmethod
    def read(self, dtype: torch.dtype) -> Tensor:
        """[n, d], a view where possible. Take a chunk first."""

    def chunks(self, dtype: torch.dtype) -> Iterator[tuple[slice, Tensor]]:
        for span in chunk_ranges(self.count, self.features, dtype.itemsize):
            yield span, self.take(span).read(dtype)

    @np.errstate(invalid="ignore", over="ignore")
    def moments(self) -> Moments:
        """With only the diagonal of the scatter."""
        # Measured from the first row, a constant column is exactly zero.
        origin, sums = np.zeros(self.features), np.zeros((2, self.features))
        for span, chunk in self.chunks(torch.float64):
            values = chunk.cpu().numpy()
            origin = origin if span.start else values[0].copy()
            shifted = values - origin
            sums += shifted.sum(axis=0), np.einsum("nd,nd->d", shifted, shifted)
        shift = sums[0] / max(self.count, 1)
        return Moments(self.count, origin + shift, (sums[1] - self.count * shift**2).clip(0))

    def projections(self, origin: NDArray, weights: NDArray) -> Iterator[tuple[slice, Tensor]]:
        """``(rows - origin) @ weights.T`` on the CPU, a chunk at a time."""
        device = working_device(self.device, self.dtype)
        centre, axes = (
            torch.tensor(each, dtype=self.dtype, device=CPU).to(device)
            for each in (origin, weights)
        )
        for span, chunk in self.chunks(self.dtype):
            centred = chunk - centre
            check_finite(centred.sum(dim=0, keepdim=True).cpu().numpy())
            yield span, device_product(centred, axes).cpu()

    def project(self, origin: NDArray, weights: NDArray) -> NDArray:
        result = np.empty((self.count, len(weights)), as_numpy_type(self.dtype))
        for span, projections in self.projections(origin, weights):
            result[span] = projections.numpy()
        return result

    # The steps of a pass over rows on the CPU, which leaves them uncentred.

    def spans(self, lanes: int) -> Iterator[slice]:
        """Runs of rows that are small enough for one step with this many vectors."""
        return chunk_ranges(self.count, self.features, self.dtype.itemsize)

    def dot(self, weights: NDArray) -> NDArray:
        """``rows @ weights.T``, in the weights' type."""
        return product(self.read(as_torch_type(weights.dtype)).numpy(), weights)

    def add_scatter(
        self, totals: NDArray, weights: NDArray, centres: NDArray, factors: NDArray
    ) -> None:
        """``factors *= dot(weights) - centres``, and then ``totals += factors.T @ rows``."""
        values = self.read(as_torch_type(totals.dtype)).numpy()
        factors *= product(values, weights) - centres
        totals += product(factors.T, values.T)

    @property
    def _index(self) -> slice | NDArray:
        """These rows' places in ``values``."""
        numbers = self._numbers
        return slice(numbers.start, numbers.stop) if isinstance(numbers, range) else numbers
