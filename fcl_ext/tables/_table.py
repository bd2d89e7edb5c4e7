"""From a file to a matrix of numbers, its labels, and an account of what was changed."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fcl_ext._common.matrices import Matrix
from fcl_ext.tables._features import features
from fcl_ext.tables._labels import encode_labels, mark_rows
from fcl_ext.tables._layout import Layout
from fcl_ext.tables._names import NameIndex
from fcl_ext.tables._numpy import read_numpy
from fcl_ext.tables._sheet import Column, Sheet

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True, kw_only=True)
class Table:
    """A table's numbers.

    Attributes:
        values: [rows, features], finite. A .npy file that needed no change stays memory-mapped,
            and a sparse single-cell file gives a SciPy CSR array.
        features: The columns' names, in the file's order.
        columns: All names in the file, also of the label and of what was left out.
        labels: Each row's index into `clusters`, or -1 for noise; None without a label column.
        clusters: The labels' names, sorted.
        marks: 1 where `mark` has its value, 0 where another, -1 where it is blank; or None.
        positions: Each row's line (text files) or row (others) in the file, counted from 1.
        row_names: Each row's name: the file's index, or else the first of the three leading
            columns that is unused and whose cells mostly differ. None if there is neither.
        image_shape: The shape of one row, if the file holds images.
        notes: Sentences that say what was skipped, left out or filled in.
        source: The file's name.
    """

    values: Matrix
    features: list[str]
    columns: list[str]
    labels: np.ndarray | None = None
    clusters: list[str] = field(default_factory=list)
    marks: np.ndarray | None = None
    positions: np.ndarray
    row_names: list[str] | None = None
    image_shape: tuple[int, ...] | None = None
    notes: list[str] = field(default_factory=list)
    source: str = "the table"

    @property
    def rows(self) -> int:
        return len(self.positions)


def read_table(
    path: str | os.PathLike[str],
    *,
    label: str | None = None,
    columns: Sequence[str] = (),
    ignore: Sequence[str] = (),
    missing: Sequence[str] = (),
    decimal: str | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    layer: str | None = None,
    mark: tuple[str, str] | None = None,
) -> Table:
    """Read the numbers of a text table, a workbook, or a Parquet, NumPy or single-cell file.

    Args:
        path: The file. Its extension gives the format; an unknown one means text. A folder
            is read as a 10x matrix.
        label: The column of cluster labels; for NumPy files also an array or another .npy file,
            and for an .h5ad file a column of `obs`.
        columns: Use only these columns. Names may have the wildcards * and ?.
        ignore: Leave these columns out.
        missing: Further cell values that mean a gap, such as "-999".
        decimal: "." or ",", for a file that does not show its decimal mark.
        sheet: A workbook's sheet, if not the largest visible one.
        separator: The character between a text file's cells, or "tab" or "space".
        layer: The layer of an .h5ad file to read in place of `X`.
        mark: A column, named as `label` is, and the value whose rows to mark.

    Raises:
        ValueError: The file is ambiguous or too large. The message names the place and the cause.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"the decimal mark must be '.' or ',', got {decimal!r}")
    separator = _SEPARATORS.get(separator or "", separator)
    if separator is not None and not re.fullmatch(r"[\t !#-~]", separator):
        raise ValueError(f"the separator must be one ASCII character or 'tab', got {separator!r}")
    path = Path(path)
    columns, ignore, missing = (
        [x] if isinstance(x, str) else x for x in (columns, ignore, missing)
    )
    notes: list[str] = []
    try:
        asked = [name for name in (label, mark and mark[0]) if name is not None]
        source = _open(path, asked, ignore, sheet, separator, layer, notes)
        if not len(source.positions):
            raise ValueError("it has no rows of data")
        index = NameIndex(source.names)
        wanted = index.many(columns) if columns else set(range(len(source.names)))
        wanted -= index.many(ignore)
        used = {index.one(name) for name in asked if name not in source.labels}

        def column(name: str) -> Column:
            return source.labels.get(name) or source.columns[index.one(name)]

        marks = None if mark is None else mark_rows(column(mark[0]), *mark, missing)
        chosen = sorted(wanted - used)
        values, kept = features(source, chosen, bool(columns), decimal, missing, notes)
        codes, clusters = (
            (None, []) if label is None else encode_labels(column(label), missing, notes)
        )
        return Table(
            values=values,
            features=[source.names[at] for at in kept],
            columns=source.names,
            labels=codes,
            clusters=clusters,
            marks=marks,
            positions=source.positions,
            row_names=source.row_names(used.union(kept)),
            image_shape=source.image_shape if len(kept) == len(source.names) else None,
            notes=notes,
            source=path.name,
        )
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from None


def _open(
    path: Path,
    labels: Sequence[str],
    ignore: Sequence[str],
    sheet: str | None,
    separator: str | None,
    layer: str | None,
    notes: list[str],
) -> Sheet:
    """Each format's library is imported only for a file of that format."""
    suffix, label = path.suffix.lower(), next(iter(labels), None)
    if not (path.is_dir() or path.stat().st_size):
        raise ValueError("it is empty")
    if layer is not None and suffix != ".h5ad":
        raise ValueError("only an .h5ad file has layers")
    if suffix == ".h5ad" or path.is_dir() or path.name.lower().endswith((".mtx", ".mtx.gz")):
        from fcl_ext.tables._cells import read_cells

        return read_cells(path, labels, layer, notes)
    if suffix in (".h5", ".hdf5", ".loom", ".h5mu", ".h5seurat", ".rds"):
        raise ValueError(f"{suffix} files are not read; convert it to .h5ad first")
    if suffix in (".gz", ".bz2", ".xz", ".zip", ".zst"):
        raise ValueError("it is compressed; unpack it first")
    if suffix in (".npy", ".npz"):
        return read_numpy(path, labels, notes)
    if suffix in (".parquet", ".pq"):
        from fcl_ext.tables._parquet import read_parquet

        return read_parquet(path, labels, ignore, notes)
    if suffix in (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"):
        from fcl_ext.tables._workbook import read_workbook

        return Layout(read_workbook(path, sheet, notes), notes).sheet(label)
    from fcl_ext.tables._text import read_text

    return Layout(read_text(path, separator), notes).sheet(label)
