"""Reads arrays, sparse matrices, tensors and data frames a chunk at a time, and checks α."""

import copy
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils import check_array
from torch import Tensor

from fcl_ext._common.ranks import Ranks
from fcl_ext._matrices import as_csr, in_reach, is_anndata, is_sparse
from fcl_ext._sweep.dense import DenseRows
from fcl_ext._sweep.moments import Moments, check_finite, merge
from fcl_ext._sweep.products import device_product
from fcl_ext._sweep.rows import Chunk, HeldRows, Table, chunk_ranges, work_type, working_device
from fcl_ext._sweep.sparse import SparseRows
from fcl_ext.contrast._memory import covariances_fit

_NARROW = (np.dtype(np.float16), np.dtype(np.float32))
# Up to here the covariances of a sparse table are small and quick, and a stored model keeps them.
MOST_FORMED_FEATURES = 1000
# A dense resample is fitted faster on its rows from this many rows and columns on, unless it has
# many times more rows than columns.
_LEAST_HELD_ROWS, _MOST_HELD_ROWS_PER_FEATURE = 600, 4
_MOST_COPIED_BYTES = 256 << 20


def column_names(table: Any) -> list[Any]:
    """A data frame's, and none for an array. An Arrow table's ``columns`` are its data."""
    if is_anndata(table):
        return list(table.var_names)
    return list(getattr(table, "column_names" if hasattr(table, "num_rows") else "columns", ()))


class Source:
    """A checked table of numbers, which is never copied whole unless it is a list."""

    def __init__(self, table: Any, name: str) -> None:
        self.name, self.device = name, torch.device("cpu")
        self.columns = column_names(table)
        self.is_resample = False
        self._chosen: NDArray | None = None
        if is_anndata(table):
            table = in_reach(table.X, name)
        self.is_sparse = is_sparse(table)
        if self.is_sparse:
            table = as_csr(table, name)
            self.dtype = torch.float32 if table.dtype == np.float32 else torch.float64
        elif isinstance(table, Tensor):
            if table.dim() != 2 or table.is_complex():
                raise ValueError(
                    f"{name} must be a real tensor of shape [n, d], but got {table.dtype} of "
                    f"shape {list(table.shape)}"
                )
            table, self.device, self.dtype = table.detach(), table.device, work_type(table.dtype)
        else:
            if np.ma.is_masked(table):
                raise ValueError(f"{name} has masked entries; fill or drop them first")
            if not hasattr(table, "iloc") or table.ndim != 2:
                table = check_array(
                    table, ensure_all_finite=False, ensure_min_samples=0, input_name=name
                )
            dtypes = table.dtypes if hasattr(table, "iloc") else [table.dtype]
            narrow = all(dtype in _NARROW for dtype in dtypes)
            self.dtype = torch.float32 if narrow else torch.float64
        self.table, (self.rows, self.features) = table, table.shape
        if self.features < 1:
            raise ValueError(f"{name} has no columns")

    def all_rows(self, least: int, ranks: Ranks) -> int:
        """Counts the rows of all ranks, and takes the widest of their types."""
        ranks.check_same(features=self.features, columns=self.columns)
        shares = [share for share in ranks.gather((self.rows, self.dtype)) if share[0]]
        if (rows := sum(rows for rows, _ in shares)) < least:
            raise ValueError(f"{self.name} needs at least {least} row(s), but has {rows} sample(s)")
        self.dtype = work_type(*(dtype for _, dtype in shares))
        return rows

    def subset(self, chosen: NDArray) -> "Source":
        """The rows that a mask or their numbers select. Nothing is read until it is needed."""
        numbers = np.flatnonzero(chosen) if chosen.dtype == bool else chosen
        part = copy.copy(self)
        part._chosen = numbers if self._chosen is None else self._chosen[numbers]
        part.rows = len(numbers)
        return part

    def read(self, dtype: torch.dtype) -> Iterator[tuple[slice, Tensor]]:
        """The rows are views where possible, so they must not be written to."""
        numpy_type = np.dtype(f"f{dtype.itemsize}")
        for span in chunk_ranges(self.rows, self.features, dtype.itemsize):
            at = span if self._chosen is None else self._chosen[span]
            if isinstance(self.table, Tensor):
                yield span, self.table[at].to(working_device(self.device, dtype)).to(dtype)
                continue
            rows = getattr(self.table, "iloc", self.table)[at]
            if self.is_sparse:
                rows = rows.toarray()
            elif not isinstance(rows, np.ndarray):
                rows = check_array(rows, dtype=numpy_type, ensure_all_finite=False)
            # torch takes neither read-only memory nor negative strides.
            yield span, torch.from_numpy(np.require(rows, numpy_type, ["C", "A", "W", "E"]))

    def held(self) -> HeldRows:
        """The rows on the CPU, for many passes."""
        if self.is_sparse:
            rows = SparseRows.of(self.table)
            return rows if self._chosen is None else rows.take(self._chosen)
        is_small = self.rows * self.features * self.dtype.itemsize <= _MOST_COPIED_BYTES
        if (array := self.array) is not None and not (self.is_resample and is_small):
            return DenseRows(array, self._chosen)
        values = torch.empty(self.rows, self.features, dtype=self.dtype, device="cpu")
        for span, part in self.read(self.dtype):
            values[span] = part
        return DenseRows(values.numpy())

    def column_moments(self) -> tuple[NDArray, NDArray]:
        """Each column's mean and variance."""
        if self.is_sparse:
            parts: Iterable[HeldRows] = [self.held()]
        else:
            parts = (DenseRows(rows.cpu().numpy()) for _, rows in self.read(torch.float64))
        whole = functools.reduce(merge, (Moments(p.rows, *p.column_moments()) for p in parts))
        return whole.mean, whole.scatter / whole.rows

    @property
    def array(self) -> NDArray | None:
        """The whole table, where NumPy can have it without a copy."""
        if isinstance(self.table, Tensor):
            shared = self.table.is_cpu and self.table.dtype in (torch.float32, torch.float64)
            return self.table.numpy() if shared else None
        return self.table if isinstance(self.table, np.ndarray) else None

    def projections(self, origin: NDArray, weights: NDArray) -> Iterator[tuple[slice, Tensor]]:
        """``(rows - origin) @ weights.T`` on the CPU, a chunk at a time."""
        if self.is_sparse:
            yield from self._sparse_projections(origin, weights)
            return
        centre = torch.tensor(
            origin, dtype=self.dtype, device=working_device(self.device, self.dtype)
        )
        axes = centre.new_tensor(weights)
        for span, rows in self.read(self.dtype):
            centred = rows - centre
            check_finite(centred.sum(dim=0, keepdim=True).cpu().numpy())
            yield span, device_product(centred, axes).cpu()

    def project(self, origin: NDArray, weights: NDArray) -> NDArray:
        result = torch.empty(self.rows, len(weights), dtype=self.dtype, device="cpu")
        for span, projections in self.projections(origin, weights):
            result[span] = projections
        return result.numpy()

    def _sparse_projections(
        self, origin: NDArray, weights: NDArray
    ) -> Iterator[tuple[slice, Tensor]]:
        # The origin is subtracted afterwards, so the products need digits to spare.
        held, weights = self.held(), np.array(weights, float, order="C")
        centres = np.einsum("bd,d->b", weights, origin)
        for span in held.spans(len(weights)):
            along = held.take(span).project(weights) - centres
            if not np.isfinite(along).all():
                check_finite(held.column_moments()[1][None])
            yield span, torch.from_numpy(along).to(self.dtype)


def labelled(
    source: Source, groups_of: Callable[[slice], Tensor], clusters: int, ranks: Ranks, scaling: str
) -> Table:
    """The table of ccPCA, whose last group is noise."""
    count = source.all_rows(3, ranks)

    def chunks() -> Iterator[Chunk]:
        return (Chunk(rows, groups_of(span)) for span, rows in source.read(source.dtype))

    @functools.cache
    def hold() -> list[tuple[HeldRows, NDArray]]:
        return [(source.held(), groups_of(slice(None)).numpy())]

    shape = count, source.features, clusters + 1
    table = Table(
        chunks,
        *shape,
        source.dtype,
        working_device(source.device, source.dtype),
        ranks,
        source.is_resample,
    )
    return table._replace(hold=hold) if _stays_in_rows(table, [source], scaling) else table


def stacked(sources: list[Source], ranks: Ranks, scaling: str) -> Table:
    """The table of cPCA: a target, and a background if there is one."""
    count = sum(source.all_rows(2, ranks) for source in sources)
    dtype = work_type(*(source.dtype for source in sources))

    def chunks() -> Iterator[Chunk]:
        for group, source in enumerate(sources):
            for _, rows in source.read(dtype):
                yield Chunk(rows, torch.full((len(rows),), group, device="cpu"))

    def hold() -> list[tuple[HeldRows, NDArray]]:
        return [(each.held(), np.full(each.rows, group)) for group, each in enumerate(sources)]

    # All ranks must take the same steps.
    first, is_resample = sources[0], all(ranks.gather(all(each.is_resample for each in sources)))
    table = Table(
        chunks,
        count,
        first.features,
        2,
        dtype,
        working_device(first.device, dtype),
        ranks,
        is_resample,
    )
    return table._replace(hold=hold) if _stays_in_rows(table, sources, scaling) else table


def _stays_in_rows(table: Table, sources: list[Source], scaling: str) -> bool:
    """Whether to fit by passes over the rows, and form no covariance."""
    ranks, features = table.ranks, table.features
    if features <= MOST_FORMED_FEATURES or table.device.type != "cpu":
        return False
    if any(ranks.gather(any(each.is_sparse for each in sources))):
        return True
    is_small = table.rows * features * table.dtype.itemsize <= _MOST_COPIED_BYTES
    is_squarish = _LEAST_HELD_ROWS <= table.rows <= _MOST_HELD_ROWS_PER_FEATURE * features
    if table.is_resample and is_small and is_squarish:
        return True
    are_arrays = all(ranks.gather(all(each.array is not None for each in sources)))
    return are_arrays and not covariances_fit(table, scaling)


def check_image_shape(shape: Sequence[int] | None, width: int) -> tuple[int, ...] | None:
    if shape is not None and (len(shape) not in (2, 3) or math.prod(shape) != width):
        raise ValueError(
            f"an image shape has two or three sizes whose product is the number of features, "
            f"{width:,}; got {' × '.join(map(str, shape))}"
        )
    return None if shape is None else tuple(shape)


def checked_alphas(alphas: Any, name: str) -> NDArray:
    if isinstance(alphas, Tensor):
        alphas = alphas.detach().cpu().double().numpy()
    values = np.array(alphas, ndmin=1)
    numeric = values.dtype.kind in "iuf" and values.ndim == 1 and values.size > 0
    if not (numeric and np.isfinite(values).all() and values.min() >= 0):
        raise ValueError(f"{name} must be finite numbers of at least 0, but got {alphas!r}")
    return values.astype(np.float64)


def grid(alphas: Any, largest: float) -> NDArray:
    """The caller's values of α, or 0 and then 39 from 0.1 to ``largest`` in equal ratios."""
    if alphas is None:
        return np.concatenate([[0], np.logspace(-1, np.log10(largest), 39)])
    return checked_alphas(alphas, "alphas")
