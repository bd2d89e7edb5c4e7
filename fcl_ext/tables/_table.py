"""From a file to a matrix of numbers, its labels, and an account of what was changed."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fcl_ext._common.matrices import Matrix
from fcl_ext._common.memory import require_memory
from fcl_ext.tables._features import Features
from fcl_ext.tables._formats import open_samples, open_table
from fcl_ext.tables._labels import categories, encode_labels
from fcl_ext.tables._names import NameIndex
from fcl_ext.tables._options import Options
from fcl_ext.tables._orientation import with_samples_in_rows
from fcl_ext.tables._rows import Conditions, choose_rows, conditions_met
from fcl_ext.tables._sheet import ADVICE, Sheet

_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True, kw_only=True)
class Table:
    """A table's numbers.

    Attributes:
        values: [rows, features], finite unless gaps are kept. A .npy file that needed no change
            stays memory-mapped, and a sparse single-cell file gives a SciPy CSR array.
        features: The columns' names, in the file's order.
        columns: All names in the file, also of the label and of what was left out.
        labels: Each row's index into `clusters`, or -1 for noise; None without a label column.
        clusters: The labels' names, sorted.
        obs: The columns that describe the rows, indexed by the rows' names if there are any.
            They are categorical, with NaN for blanks, except numbers from an .h5ad file's `obs`.
        uns: An .h5ad file's record of its clusterings.
        marks: Whether each row meets `mark`; or None.
        positions: Each row's line (text files) or row (others) in the file, counted from 1, or
            its column if the file has the features in rows.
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
    obs: pd.DataFrame
    uns: dict[str, Any] = field(default_factory=dict)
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
    encoding: str | None = None,
    samples: str | os.PathLike[str] | None = None,
    features_in: str | None = None,
    keep_gaps: bool = False,
    obs: Sequence[str] = (),
    where: Conditions = (),
    mark: Conditions = (),
    like: Table | None = None,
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
        encoding: That of a text file, such as "cp1251", if not Unicode or Windows-1252.
        samples: A sample sheet, whose columns are joined to the rows by name.
        features_in: "rows" or "columns", for a table that fits both ways.
        keep_gaps: Leave NaN in `values`. Otherwise each gap gets a draw that fits its row.
        obs: Further columns that describe the rows, named as `label` is, and so are no features.
        where: Pairs of a column and a value, which choose the rows. The values of one column are
            alternatives, and all columns must hold.
        mark: Pairs likewise, whose rows are marked. In their columns they overrule `where`.
        like: A table whose features to read. Of `ignore` and `where`, what this file lacks is
            passed over.

    Raises:
        ValueError: The file is ambiguous or too large. The message names the place and the cause.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"the decimal mark must be '.' or ',', got {decimal!r}")
    separator = _SEPARATORS.get(separator or "", separator)
    if separator is not None and not re.fullmatch(r"[\t !#-~]", separator):
        raise ValueError(f"the separator must be one ASCII character or 'tab', got {separator!r}")
    if features_in not in (None, "rows", "columns"):
        raise ValueError(f"features_in must be 'rows' or 'columns', got {features_in!r}")
    columns, ignore, missing, obs = (
        [x] if isinstance(x, str) else x for x in (columns, ignore, missing, obs)
    )
    named = label, *obs, *(name for name, _ in (*where, *mark))
    asked = [name for name in named if name is not None]
    path, about = Path(path), open_samples(Path(samples), encoding, asked) if samples else None
    options = Options(
        asked=[] if like else asked,
        like=like.features if like else (),
        ignore=ignore,
        missing=missing,
        decimal=decimal,
        sheet=sheet,
        separator=separator,
        encoding=encoding,
        layer=layer,
        features_in=features_in,
    )
    notes: list[str] = []
    try:
        stored = open_table(path, options, about, notes)
        if not len(stored.positions):
            raise ValueError("it has no rows of data")
        source, headings = with_samples_in_rows(stored, about, options, notes), stored.names
        del stored
        if not like:  # Says what is wrong with a name that is nowhere.
            NameIndex([*dict.fromkeys([*source.names, *source.obs, *headings])]).many(ignore)
        else:
            columns, where = like.features, conditions_met(source, where, missing, notes)
            known, theirs = NameIndex(list(source.describable())), set(columns)
            asked = [name for name in like.obs if name in known and name not in theirs]
        asked = [source.find(name)[0] for name in asked]
        source, marks = choose_rows(source, where, mark, missing, notes)
        label_notes: list[str] = []
        codes, clusters = None, list[str]()
        if label is not None:
            codes, clusters = encode_labels(source.find(label)[1], missing, label_notes)

        index, width = NameIndex(source.names), len(source.names)
        describing = {*asked, *source.obs}
        used = {at for at in range(len(source.columns)) if source.names[at] in describing}
        ignored = index.many(ignore, strict=False)
        free = set(range(width)) - ignored - used
        features = Features(source, decimal, missing, notes)
        groupings = [each for each in (codes, marks) if each is not None]
        if columns:
            wanted = sorted(free & index.many(columns))
            features.describe(sorted(free.difference(wanted)), groupings)
        else:
            wanted = features.without_design(sorted(free), groupings)
        values, kept = features.values(wanted, bool(columns), bool(like), keep_gaps)
        if not keep_gaps and features.has_gaps:
            from fcl_ext._common.gaps import filled  # scikit-learn is slow to import.

            require_memory(4 * values.size * values.dtype.itemsize, "filling its gaps", ADVICE)
            values = filled(values)
            notes.append("Filled each gap with a draw that fits the rest of its row.")
        row_names = source.row_names(used.union(kept))
        described = _described(source, [*used, *features.described], asked, options)
        return Table(
            values=values,
            features=[source.names[at] for at in kept],
            columns=source.names,
            labels=codes,
            clusters=clusters,
            obs=pd.DataFrame(described, index=row_names or range(len(source.positions))),
            uns=source.uns,
            marks=marks,
            positions=source.positions,
            row_names=row_names,
            image_shape=source.image_shape if len(kept) == width else None,
            notes=notes + label_notes,
            source=path.name,
        )
    except ValueError as error:
        raise ValueError(f"{path.name}: {error}") from None


def _described(source: Sheet, own: list[int], asked: list[str], options: Options) -> dict[str, Any]:
    """The columns of `obs`: those of the sheet's own that are given, and all beside them."""
    columns = {source.names[at]: source.columns[at] for at in sorted(own)} | source.obs
    ignored = NameIndex(list(columns)).many(options.ignore, strict=False)
    described = {}
    for at, (name, column) in enumerate(columns.items()):
        if name in source.obs and column.text is None and name not in asked:
            described[name] = None if at in ignored else column.stored
        elif column.as_text() and (name in asked or at not in ignored):
            described[name] = categories(column, options.missing)
    return {name: values for name, values in described.items() if values is not None}
