"""Reads arrays, memory maps, tensors and data frames, and their labels, a chunk at a time."""

from collections.abc import Iterator
from numbers import Real
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.utils import check_array, column_or_1d
from torch import Tensor

from fcl_ext.ops.contrast.rows import chunk_ranges, work_type

_NARROW = (np.dtype(np.float16), np.dtype(np.float32))
# A column of text keeps the noise label as it was written.
_NOISE = (-1, "-1")


class Source:
    """A checked table of numbers, which is never copied whole unless it is a list."""

    def __init__(self, table: Any, name: str, least_rows: int) -> None:
        self.name, self.device = name, torch.device("cpu")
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
                    table, ensure_all_finite=False, ensure_min_samples=least_rows, input_name=name
                )
            dtypes = table.dtypes if hasattr(table, "iloc") else [table.dtype]
            narrow = all(dtype in _NARROW for dtype in dtypes)
            self.dtype = torch.float32 if narrow else torch.float64
        self.table, (self.rows, self.features) = table, table.shape
        if self.rows < least_rows or self.features < 1:
            raise ValueError(
                f"{name} needs at least {least_rows} row(s) and 1 column, but has "
                f"{self.rows} sample(s) of {self.features} feature(s)"
            )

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


class Labels:
    """Numbers the clusters in the sorted order of their labels, and the noise after them."""

    def __init__(self, labels: Any, rows: int) -> None:
        if isinstance(labels, Tensor):
            labels = labels.detach().cpu()
        self.labels = column_or_1d(labels, warn=True, input_name="y")
        if len(self.labels) != rows:
            raise ValueError(f"X has {rows} rows, but y has {len(self.labels)} labels")
        counts: dict[Any, int] = {}
        for span in chunk_ranges(rows, 1):
            distinct, codes = self._distinct(span)
            for label, count in zip(distinct, np.bincount(codes), strict=True):
                _check_label(label)
                counts[label] = counts.get(label, 0) + count
        try:
            clusters = sorted(label for label in counts if label not in _NOISE)
        except TypeError as error:
            raise ValueError("y mixes text and numbers, other than -1 for noise") from error
        if not clusters:
            raise ValueError("y has no cluster: every label is -1, which marks noise")
        largest = max(clusters, key=counts.__getitem__)
        if rows - counts[largest] < 2:
            raise ValueError(
                f"cluster {largest!r} leaves {rows - counts[largest]} other row(s), but needs a "
                "rest of at least 2 to be contrasted with: one class is not enough"
            )
        self.classes = np.array(clusters, dtype=self.labels.dtype)
        self._numbers = {label: number for number, label in enumerate(clusters)}

    def groups(self, span: slice) -> Tensor:
        distinct, codes = self._distinct(span)
        numbers = [self._numbers.get(label, len(self.classes)) for label in distinct]
        return torch.from_numpy(np.array(numbers, np.int64)[codes])

    def _distinct(self, span: slice) -> tuple[list[Any], NDArray]:
        labels = self.labels[span]
        if labels.dtype != object:
            distinct, codes = np.unique(labels, return_inverse=True)
            return distinct.tolist(), codes
        seen: dict[Any, int] = {}
        codes = np.array([seen.setdefault(label, len(seen)) for label in labels])
        return list(seen), codes


def _check_label(label: Any) -> None:
    whole = isinstance(label, Real) and float(label).is_integer()
    if not (whole or isinstance(label, str | bytes | np.bool_)):
        raise ValueError(
            f"y must hold whole numbers or text, with -1 for noise, but has the label {label!r}"
        )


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
