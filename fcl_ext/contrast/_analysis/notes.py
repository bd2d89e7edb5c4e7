"""Sentences on what in a table, or in its fit, should make a reader careful."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from fcl_ext._common.matrices import row_blocks
from fcl_ext.contrast._inputs import as_rows
from fcl_ext.tables import Table
from fcl_ext.tables._wording import counted, quoted

_LEAST_TELLING_COLUMNS = 5


@contextmanager
def noting_doubts(notes: list[str]) -> Iterator[None]:
    """Adds a fit's warnings to the notes. What follows a first sentence is advice for Python."""
    with warnings.catch_warnings(record=True) as doubts:
        warnings.simplefilter("always", UserWarning)
        yield
    notes += [str(doubt.message).partition(". ")[0].rstrip(".") + "." for doubt in doubts]


def table_notes(table: Table) -> list[str]:
    return [*table.notes, *constant_column_notes(table), *repeated_row_notes(table)]


def constant_column_notes(table: Table) -> list[str]:
    varies = as_rows(table.values, table.source).moments().scatter != 0
    if not varies.any():
        raise ValueError("every column is constant, so there is nothing to contrast")
    names = [table.features[index] for index in np.flatnonzero(~varies)]
    note = f"Gave contribution 0 to {counted(len(names), 'constant column')}: {quoted(names)}."
    return [note] if names else []


def repeated_row_notes(table: Table) -> list[str]:
    """A copy of a fitted row is not held out. Among a few columns, rows repeat by chance."""
    values = table.values
    if values.shape[1] < _LEAST_TELLING_COLUMNS:
        return []
    weights = np.random.default_rng(0).random(values.shape[1])
    sums = [(values[block] * weights).sum(axis=1) for block in row_blocks(values)]
    repeats = table.rows - len(np.unique(np.concatenate(sums)))
    note = (
        f"Found {counted(repeats, 'row')} equal to another row. If they are copies and not new "
        "observations, the p-values are too small."
    )
    return [note] if repeats > table.rows / 20 else []
