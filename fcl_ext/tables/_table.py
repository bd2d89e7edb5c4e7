"""From a file to a matrix of numbers, its labels, and an account of what was changed."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fcl_ext.tables._features import matrix_features, sheet_features
from fcl_ext.tables._labels import encode_labels
from fcl_ext.tables._layout import find_table
from fcl_ext.tables._names import NameIndex
from fcl_ext.tables._numpy import read_numpy
from fcl_ext.tables._parquet import read_parquet
from fcl_ext.tables._sheet import Column, Matrix, Sheet
from fcl_ext.tables._text import read_text
from fcl_ext.tables._workbook import read_workbook


@dataclass(frozen=True, kw_only=True)
class Table:
    """A table's numbers.

    Attributes:
        values: [rows, features], finite. A .npy file that needed no change stays memory-mapped.
        features: The columns' names, in the file's order.
        columns: All names in the file, also of the label and of what was left out.
        labels: Each row's index into `clusters`, or -1 for noise; None without a label column.
        clusters: The labels' names, sorted.
        positions: Each row's line (text files) or row (others) in the file, counted from 1.
        image_shape: The shape of one row, if the file holds images.
        notes: Sentences that say what was skipped, left out or filled in.
    """

    values: np.ndarray
    features: list[str]
    columns: list[str]
    labels: np.ndarray | None = None
    clusters: list[str] = field(default_factory=list)
    positions: np.ndarray
    image_shape: tuple[int, ...] | None = None
    notes: list[str] = field(default_factory=list)


def read_table(
    path: str | os.PathLike[str],
    *,
    label: str | None = None,
    columns: Sequence[str] = (),
    ignore: Sequence[str] = (),
    missing: Sequence[str] = (),
    decimal: str | None = None,
    sheet: str | None = None,
) -> Table:
    """Read the numeric columns of a text table, a workbook, or a Parquet or NumPy file.

    Args:
        path: The file. Its extension gives the format; an unknown one means text.
        label: The column of cluster labels; for NumPy files also an array or another .npy file.
        columns: Use only these columns. Names may have the wildcards * and ?.
        ignore: Leave these columns out.
        missing: Further cell values that mean a gap, such as "-999".
        decimal: "." or ",", for a file that does not show its decimal mark.
        sheet: A workbook's sheet, if not the largest.

    Raises:
        ValueError: The file is ambiguous or too large. The message names the place and the cause.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"the decimal mark must be '.' or ',', got {decimal!r}")
    path = Path(path)
    columns, ignore, missing = (
        [x] if isinstance(x, str) else x for x in (columns, ignore, missing)
    )
    notes: list[str] = []
    try:
        source = _open(path, label, sheet, notes)
        return _tabulate(source, label, columns, ignore, missing, decimal, notes)
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from None


def _open(path: Path, label: str | None, sheet: str | None, notes: list[str]) -> Sheet | Matrix:
    suffix = path.suffix.lower()
    if path.is_dir():
        raise ValueError("it is a folder, not a table")
    if not path.stat().st_size:
        raise ValueError("it is empty")
    if suffix in (".npy", ".npz"):
        return read_numpy(path, label, notes)
    if suffix in (".parquet", ".pq"):
        return read_parquet(path, notes)
    if suffix in (".gz", ".bz2", ".xz", ".zip", ".zst"):
        raise ValueError("it is compressed; unpack it first")
    is_workbook = suffix in (".xlsx", ".xlsm", ".xls", ".ods")
    grid = read_workbook(path, sheet, notes) if is_workbook else read_text(path)
    return find_table(grid, label, notes)


def _tabulate(
    source: Sheet | Matrix,
    label: str | None,
    columns: Sequence[str],
    ignore: Sequence[str],
    missing: Sequence[str],
    decimal: str | None,
    notes: list[str],
) -> Table:
    index = NameIndex(source.names)
    wanted = index.many(columns) if columns else set(range(len(source.names)))
    wanted -= index.many(ignore)
    labels = source.labels if isinstance(source, Matrix) else None
    if label is not None and labels is None:
        at = index.one(label)
        wanted.discard(at)
        labels = (
            source.columns[at] if isinstance(source, Sheet) else Column(stored=source.values[:, at])
        )

    if isinstance(source, Sheet):
        values, kept = sheet_features(source, sorted(wanted), bool(columns), decimal, missing)
        positions, image_shape = source.positions, None
    else:
        values, kept = matrix_features(source, sorted(wanted), missing, notes)
        positions = np.arange(1, len(values) + 1)
        image_shape = source.image_shape if len(kept) == len(source.names) else None
    codes, clusters = (None, []) if labels is None else encode_labels(labels, missing, notes)
    return Table(
        values=values,
        features=[source.names[at] for at in kept],
        columns=source.names,
        labels=codes,
        clusters=clusters,
        positions=positions,
        image_shape=image_shape,
        notes=notes,
    )
