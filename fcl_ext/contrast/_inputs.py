"""Reads arrays, memory maps, tensors and data frames a chunk at a time, and checks values of α."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils import check_array
from torch import Tensor

from fcl_ext._sweep.ranks import Ranks
from fcl_ext._sweep.rows import chunk_ranges, work_type

_NARROW = (np.dtype(np.float16), np.dtype(np.float32))


class Source:
    """A checked table of numbers, which is never copied whole unless it is a list."""

    def __init__(self, table: Any, name: str) -> None:
        self.name, self.device = name, torch.device("cpu")
        self.columns = list(getattr(table, "columns", ()))
        if isinstance(table, Tensor):
            if table.dim() != 2 or table.is_complex() or table.layout != torch.strided:
                raise ValueError(
                    f"{name} must be a dense, real tensor of shape [n, d], but got "
                    f"{table.dtype} ({table.layout}) of shape {list(table.shape)}"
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

    def read(self, dtype: torch.dtype) -> Iterator[tuple[slice, Tensor]]:
        """The rows are views where possible, so they must not be written to."""
        numpy_type = np.dtype(f"f{dtype.itemsize}")
        for span in chunk_ranges(self.rows, self.features, dtype.itemsize):
            if isinstance(self.table, Tensor):
                yield span, self.table[span].to(dtype)
                continue
            rows = getattr(self.table, "iloc", self.table)[span]
            if not isinstance(rows, np.ndarray):
                rows = check_array(rows, dtype=numpy_type, ensure_all_finite=False)
            # torch takes neither read-only memory nor negative strides.
            yield span, torch.from_numpy(np.require(rows, numpy_type, ["C", "A", "W", "E"]))


def checked_alphas(alphas: Any, name: str) -> NDArray:
    if isinstance(alphas, Tensor):
        alphas = alphas.detach().to("cpu", torch.float64).numpy()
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
