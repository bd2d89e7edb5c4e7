"""Refuses a job that would not fit in memory beside its tables, before any of it is done."""

from collections.abc import Sequence

from fcl_ext._common.memory import require_memory
from fcl_ext.contrast import CCPCA, CPCA
from fcl_ext.contrast._alphas import alpha_grid
from fcl_ext.contrast._inputs import as_rows
from fcl_ext.contrast._sweep.plan import Representation, plan_fit
from fcl_ext.contrast._sweep.rows import GroupedRows
from fcl_ext.tables import Table

_MOST_DRAWN_ROWS = 10_000
# A row's label, name and masks, and its held-out scores.
_BYTES_PER_ROW = 256


def require_room_for_job(model: CPCA | CCPCA, tables: Sequence[Table], groups: int) -> None:
    """`groups` counts the clusters, or the two sets."""
    parts = [as_rows(table.values, table.source) for table in tables]
    if isinstance(model, CPCA):
        rows = GroupedRows.of(parts)
        plan = plan_fit(rows, "cpca", model.scaling, components=model.n_components)
    else:
        rows, alphas = GroupedRows.of(parts, groups=groups + 1), alpha_grid(model.alphas, 10)
        plan = plan_fit(rows, "ccpca", model.scaling, alphas=len(alphas))
    # The page's LDA and PCA form matrices only where the fit does.
    order, drawn = min(rows.count, rows.features), min(rows.count, _MOST_DRAWN_ROWS)
    is_formed = plan.representation is not Representation.ROWS
    page = 8 * (5 * order**2 + 4 * drawn * rows.features) * is_formed
    require_memory(
        # The model is kept while others are fitted to halves of the rows, and the page is drawn.
        plan.kept_bytes + max(plan.bytes, page) + _BYTES_PER_ROW * rows.count,
        f"contrasting {groups:,} groups in {rows.count:,} rows × {rows.features:,} features",
        "choose fewer columns with --columns or --top-features, or fewer rows",
    )
