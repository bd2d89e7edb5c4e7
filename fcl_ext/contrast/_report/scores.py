"""scores.csv: each row's name and projections."""

from collections.abc import Iterator, Sequence

import numpy as np

from fcl_ext._common.csv import csv_lines, encoding_mark
from fcl_ext.contrast import CCPCA, CPCA
from fcl_ext.tables import Table

_ROWS_AT_ONCE = 10_000


def scores_csv(
    model: CPCA | CCPCA, headings: Sequence[str], tables: Sequence[Table]
) -> Iterator[str]:
    """In pieces, since a table may be longer than memory. A second table is a background."""
    has_sets = len(tables) > 1
    texts = [text for table in tables for text in (*(table.row_names or ()), *table.clusters)]
    header = [*["set"] * has_sets, "row", "name", "label", *headings]
    yield encoding_mark(*header, *texts) + csv_lines([header])
    for table, role in zip(tables, ("target", "background"), strict=False):
        labels = [*table.clusters, ""]
        codes = np.full(table.rows, -1) if table.labels is None else table.labels
        for start in range(0, table.rows, _ROWS_AT_ONCE):
            scores = model.transform(table.values[start : start + _ROWS_AT_ONCE]) + 0.0
            yield csv_lines(
                [
                    *[role] * has_sets,
                    int(table.positions[at]),
                    table.row_names[at] if table.row_names else "",
                    labels[codes[at]],
                    *row,
                ]
                for at, row in enumerate(scores.tolist(), start)
            )
