"""Rows reach the sweep as a stream of chunks, so that no step needs them all in memory."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fcl_ext._common.ranks import ALONE, Ranks
from fcl_ext.ops.torch_backend.linalg import widest_type

# Bounds the copies made of a memory map, and the wait after Ctrl-C.
CHUNK_BYTES = 32 << 20


class Chunk(NamedTuple):
    rows: Tensor  # [n, d], on any device
    groups: Tensor  # [n] int64, on the CPU


class HeldRows(Protocol):
    """Rows on the CPU that can be passed over many times without a copy."""

    @property
    def rows(self) -> int: ...

    def take(self, rows: slice | NDArray) -> "HeldRows": ...

    def spans(self, lanes: int) -> Iterator[slice]:
        """Runs of rows that are small enough for one step with this many vectors."""

    def project(self, weights: NDArray) -> NDArray:
        """``rows @ weights.T``, in the weights' type."""

    def add_scatter(
        self, totals: NDArray, weights: NDArray, centres: NDArray, factors: NDArray
    ) -> None:
        """``factors *= project(weights) - centres``, and then ``totals += factors.T @ rows``."""

    def column_moments(self) -> tuple[NDArray, NDArray]:
        """Each column's mean, and its sum of squares about that, which is 0 for a constant."""


class Table(NamedTuple):
    """Rows in numbered groups. ``chunks()`` starts a new pass over this rank's share of them."""

    chunks: Callable[[], Iterable[Chunk]]
    rows: int  # on all ranks together
    features: int
    groups: int
    dtype: torch.dtype
    device: torch.device
    ranks: Ranks = ALONE
    is_resample: bool = False  # then sampling error dwarfs the loss of a few digits
    # Gives this rank's rows with their groups, for a table that is fitted without covariances.
    hold: Callable[[], list[tuple[HeldRows, NDArray]]] | None = None

    @property
    def numpy_type(self) -> np.dtype:
        return np.dtype(f"f{self.dtype.itemsize}")

    @property
    def is_one_chunk(self) -> bool:
        """Whether all rows are in this process, and few enough to be held at once."""
        first = next(chunk_ranges(self.rows, self.features, self.dtype.itemsize))
        return self.ranks.size == 1 and not self.hold and first.stop == self.rows


def chunk_ranges(rows: int, features: int, itemsize: int = 8) -> Iterator[slice]:
    # Each row also brings a group number, and a few copies of its label on the way to it.
    step = max(1, CHUNK_BYTES // (features * itemsize + 32))
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))


def work_type(*dtypes: torch.dtype) -> torch.dtype:
    """float32 where that holds every value of these types, and is what they ask for."""
    narrow = all(dtype.is_floating_point and dtype != torch.float64 for dtype in dtypes)
    return torch.float32 if narrow else torch.float64


def working_device(device: torch.device, dtype: torch.dtype) -> torch.device:
    """The device itself, unless it lacks this type, as Apple's lack float64."""
    lacks_type = dtype == torch.float64 and widest_type(device) != dtype
    return torch.device("cpu") if lacks_type else device


def stacked(*parts: Tensor) -> Table:
    """The table whose group i is ``parts[i]``."""
    dtype, features = work_type(*(part.dtype for part in parts)), parts[0].shape[1]
    device = working_device(parts[0].device, dtype)

    def chunks() -> Iterator[Chunk]:
        for group, part in enumerate(parts):
            for span in chunk_ranges(len(part), features, dtype.itemsize):
                rows = part[span].detach().to(device).to(dtype)
                yield Chunk(rows, torch.full((len(rows),), group, device="cpu"))

    return Table(chunks, sum(map(len, parts)), features, len(parts), dtype, device)
