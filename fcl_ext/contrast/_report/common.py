"""What the cluster report and the background report share."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from fcl_ext._common.csv import csv_text
from fcl_ext._common.json import json_text
from fcl_ext._common.memory import require_memory
from fcl_ext._matrices import is_sparse, row_blocks
from fcl_ext.contrast import CCPCA, CPCA, Validation
from fcl_ext.contrast._inputs import MOST_FORMED_FEATURES, Source, grid
from fcl_ext.contrast._memory import fit_bytes
from fcl_ext.contrast._report.inputs import Input
from fcl_ext.contrast._report.progress import stage
from fcl_ext.contrast._report.scores import scores_csv
from fcl_ext.contrast._validation import validate_fitted
from fcl_ext.tables import Table
from fcl_ext.tables._wording import counted, listing

FORMAT_VERSION = 1
_MOST_DRAWN_ROWS = 10_000
_LEAST_TELLING_COLUMNS = 5


class Findings(NamedTuple):
    """Everything that the files and the page are made from."""

    model: CPCA | CCPCA
    validation: Validation | None
    inputs: list[Input]  # the table, and then its background, with the same columns
    headings: list[str]  # of the clusters or components
    summary: dict[str, Any]

    def files(self) -> dict[str, Iterable[str]]:
        weights = (self.model.contributions_.T + 0.0).tolist()
        rows = zip(self.inputs[0].table.features, weights, strict=True)
        body = ([name, *values] for name, values in rows)
        return {
            "contributions.csv": csv_text([["feature", *self.headings], *body]),
            "scores.csv": scores_csv(self.model, self.headings, self.inputs),
            "summary.json": json_text(self.summary),
        }


def check(model: CPCA | CCPCA, table: Table, background: Table | None, seed: int) -> Validation:
    labels, others = (None, background.values) if background else (table.labels, None)
    with stage("Testing on held-out rows", measured=True) as progress:
        return validate_fitted(model, table.values, labels, others, seed, progress)


@contextmanager
def noting_doubts(notes: list[str]) -> Iterator[None]:
    """Adds a fit's warnings to the notes. What follows a first sentence is advice for Python."""
    with warnings.catch_warnings(record=True) as doubts:
        warnings.simplefilter("always", UserWarning)
        yield
    notes += [str(doubt.message).partition(". ")[0].rstrip(".") + "." for doubt in doubts]


def require_room(
    tables: Sequence[Table], groups: int, alphas: Sequence[float] | None, scaling: str
) -> None:
    """Refuses a job whose fit, test and plots would not fit beside the tables."""
    rows, features = sum(table.rows for table in tables), len(tables[0].features)
    in_rows = features > MOST_FORMED_FEATURES and any(is_sparse(each.values) for each in tables)
    steps = len(grid(alphas, 10))
    fit = fit_bytes(rows, features, groups, alphas=steps, scaling=scaling, in_rows=in_rows)
    # The model keeps its covariances while another is fitted to half the rows.
    size = 0 if in_rows else min(rows, features)
    kept = 8 * (groups + 1) * size**2
    plots = 8 * (5 * size**2 + 4 * min(rows, _MOST_DRAWN_ROWS) * features * (not in_rows))
    require_memory(
        fit + kept + plots + 256 * rows,
        f"contrasting {groups:,} groups in {rows:,} rows × {features:,} features",
        "choose fewer columns with --columns or --top-features, or fewer rows",
    )


def table_notes(table: Table) -> list[str]:
    return [*table.notes, *constant_column_notes(table), *repeated_row_notes(table)]


def constant_column_notes(table: Table) -> list[str]:
    values = table.values
    varies = Source(values, "the table").column_moments()[1] != 0
    if not varies.any():
        raise ValueError("every column is constant, so there is nothing to contrast")
    names = [table.features[index] for index in np.flatnonzero(~varies)]
    note = f"Gave contribution 0 to {counted(len(names), 'constant column')}: {listing(names)}."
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
