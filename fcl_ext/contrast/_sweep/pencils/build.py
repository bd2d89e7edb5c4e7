"""From rows to pencils, in the representation that the plan names."""

from fcl_ext._common.ranks import ALONE, Ranks
from fcl_ext.contrast._sweep.pencils import covariances, span, unformed
from fcl_ext.contrast._sweep.pencils.base import ClusterContrasts, SetContrast
from fcl_ext.contrast._sweep.plan import Plan, Representation, plan_fit, require_room
from fcl_ext.contrast._sweep.rows import GroupedRows, Rows

# Each module has a function of_sets and a function of_clusters.
_BUILDERS = {
    Representation.COVARIANCES: covariances,
    Representation.SPAN: span,
    Representation.ROWS: unformed,
}


def contrast_sets(sets: list[Rows], scaling: str, k: int, ranks: Ranks = ALONE) -> SetContrast:
    """A target against its background, or against nothing, for up to k components."""
    rows = GroupedRows.of(sets, ranks)
    plan = plan_fit(rows, "cpca", scaling, components=k)
    require_room(rows, plan)
    return _BUILDERS[plan.representation].of_sets(rows, plan)


def contrast_clusters(rows: GroupedRows, plan: Plan) -> ClusterContrasts:
    require_room(rows, plan)
    return _BUILDERS[plan.representation].of_clusters(rows, plan)
