"""The usual first steps for a table of counts: `--normalize` and `--top-features`."""

import dataclasses
from functools import reduce

import numpy as np

from fcl_ext._common.matrices import Matrix, assembled, dense, float_type, is_sparse, row_blocks
from fcl_ext.contrast._analysis.inputs import with_columns
from fcl_ext.contrast._inputs import as_rows
from fcl_ext.contrast._sweep.moments import merge
from fcl_ext.tables import Table
from fcl_ext.tables._wording import counted

ROW_TOTAL = 1e4
# A narrower dense table of whole numbers is more likely a questionnaire than a count of genes.
_LEAST_DENSE_GENES = 200


def noting_raw_counts(table: Table) -> Table:
    note = (
        "The values look like raw counts, among which the rows' totals and the most abundant "
        "features dominate. Consider --normalize log1p."
    )
    return _noting(table, note) if _looks_raw(table) else table


def most_variable(tables: list[Table], count: int) -> list[Table]:
    """By the variance of all rows together, which is blind to the groups that are tested."""
    moments = (as_rows(table.values, table.source).moments() for table in tables)
    squares = reduce(merge, moments).scatter
    if count >= len(squares):
        return tables
    order = np.sort(np.argsort(-squares, kind="stable")[:count]).tolist()
    first, *others = (with_columns(table, order) for table in tables)
    note = f"Kept the {count:,} most variable of {len(squares):,} features."
    return [_noting(first, note), *others]


def normalised(table: Table) -> Table:
    """Each row scaled to a total of 10,000, and then log(1 + x)."""
    empty, are_whole = 0, True

    def change(at: slice) -> Matrix:
        nonlocal empty, are_whole
        block = table.values[at].astype(float_type(table.values.dtype))
        stored = _stored(block)
        if stored.min(initial=0) < 0:
            row, column = (each[0] for each in (block < 0).nonzero())
            raise ValueError(
                f"{table.source}: --normalize needs counts, but column {table.features[column]!r} "
                f"has the negative value {block[row, column]:.4g}; if the values are already "
                "scaled, leave --normalize out or choose the counts with --layer"
            )
        totals = block.sum(axis=1, dtype=float)
        empty, are_whole = empty + int((totals == 0).sum()), are_whole and _are_whole(stored)
        factors = (ROW_TOTAL / np.where(totals > 0, totals, 1)).astype(block.dtype)
        if isinstance(block, np.ndarray):
            stored *= factors[:, None]
        else:
            stored *= np.repeat(factors, np.diff(block.indptr))
        np.log1p(stored, out=stored)
        return block

    values = assembled(map(change, row_blocks(table.values)), table.values.size)
    if empty:
        table = _noting(table, f"Found {counted(empty, 'row')} without any count, left as zeros.")
    if not are_whole:
        doubt = "The values are not all whole numbers, so they may have been normalised before."
        table = _noting(table, doubt)
    return dataclasses.replace(table, values=values)


def _looks_raw(table: Table) -> bool:
    values = table.values
    if not is_sparse(values):
        first = dense(values[next(row_blocks(values))])
        if table.image_shape or values.shape[1] < _LEAST_DENSE_GENES or first.all():
            return False
    largest = 0
    for at in row_blocks(values):
        if not _are_whole(stored := _stored(values[at])) or stored.min(initial=0) < 0:
            return False
        largest = max(largest, stored.max(initial=0))
    return largest > 2  # Genotypes and answers of yes or no are no counts.


def _stored(block: Matrix) -> np.ndarray:
    return block if isinstance(block, np.ndarray) else block.data


def _are_whole(values: np.ndarray) -> bool:
    return values.dtype.kind != "f" or bool((values == values.round()).all())


def _noting(table: Table, note: str) -> Table:
    return dataclasses.replace(table, notes=[*table.notes, note])
