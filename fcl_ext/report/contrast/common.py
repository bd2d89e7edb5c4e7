"""What the cluster report and the background report share."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fcl_ext._memory import require_memory
from fcl_ext.contrast._inputs import grid
from fcl_ext.contrast._memory import fit_bytes
from fcl_ext.contrast.plots._heatmap import MAX_ROWS, relative
from fcl_ext.contrast.plots._rows import SAMPLE_ROWS, strongest
from fcl_ext.report.output import csv_text
from fcl_ext.tables import Table
from fcl_ext.tables._features import row_blocks
from fcl_ext.tables._wording import counted, listing

FORMAT_VERSION = 1
TOP_FEATURES = 10
_CELLS_IN_PAGE = 10_000


def require_room(
    shape: tuple[int, ...], groups: int, alphas: Sequence[float] | None, scaling: str
) -> None:
    """Refuses a job whose fit and plots would not fit beside the table."""
    rows, features = shape
    plots = 8 * (
        5 * min(rows, features) ** 2 + 4 * min(rows, 2 * SAMPLE_ROWS) * features + 4 * rows
    )
    require_memory(
        fit_bytes(rows, features, groups, alphas=len(grid(alphas, 10)), scaling=scaling) + plots,
        f"contrasting {groups:,} groups in {rows:,} rows × {features:,} features",
        "choose fewer columns with --columns, or fewer rows",
    )


def constant_column_notes(table: Table) -> list[str]:
    values = table.values
    varies = np.zeros(values.shape[1], bool)
    for block in row_blocks(values):
        varies |= (values[block] != values[0]).any(axis=0)
    if not varies.any():
        raise ValueError("every column is constant, so there is nothing to contrast")
    names = [table.features[index] for index in np.flatnonzero(~varies)]
    note = f"Gave contribution 0 to {counted(len(names), 'constant column')}: {listing(names)}."
    return [note] if names else []


def top_features(contributions: np.ndarray) -> list[int]:
    return [int(at) for at in strongest(contributions, TOP_FEATURES) if contributions[at]]


def contributions_csv(contributions: np.ndarray, table: Table, columns: Sequence[str]) -> str:
    rows = zip(table.features, (contributions.T + 0.0).tolist(), strict=True)
    return csv_text([["feature", *columns], *([name, *values] for name, values in rows)])


def page_context(contributions: np.ndarray, table: Table, largest_group: int) -> dict[str, Any]:
    shades = relative(contributions)
    kept = strongest(np.abs(shades).max(axis=1), min(1000, _CELLS_IN_PAGE // len(contributions)))
    return {
        "table_rows": [
            (table.features[at], list(zip(contributions[:, at].tolist(), shades[at], strict=True)))
            for at in np.sort(kept)
        ],
        "grouped": len(table.features) > MAX_ROWS,
        "is_image": table.image_shape is not None,
        "sampled": SAMPLE_ROWS if largest_group > SAMPLE_ROWS else None,
    }
