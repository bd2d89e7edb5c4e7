"""The report on what varies in a target but not in its background."""

from typing import Any

import numpy as np

from fcl_ext.contrast import CPCA, Validation
from fcl_ext.contrast._report import common, verdicts
from fcl_ext.contrast._report.features import strongest_features
from fcl_ext.contrast._report.inputs import Input
from fcl_ext.contrast._report.progress import stage
from fcl_ext.tables import Table


def examine(model: CPCA, first: Input, second: Input, seed: int) -> common.Findings:
    """Fits and tests `model` on a target and its background, which has the same columns."""
    (target, source), (background, background_source) = first, second
    if background.rows < 2:
        raise ValueError(f"{background_source} has one row, and a background needs at least two")
    common.require_room([target, background], 2, None, model.scaling)
    notes = [f"{source}: {note}" for note in common.table_notes(target)]
    theirs = background.notes + common.repeated_row_notes(background)
    notes += [f"{background_source}: {note}" for note in theirs]
    with stage("Contrasting"), common.noting_doubts(notes):
        model.fit(target.values, background=background.values)
    validation = common.check(model, target, background, seed)

    if model.at_grid_end_:
        chosen = "ridge" if model.ridge_ else "α"
        notes.append(
            f"The chosen {chosen} is at the end of the grid, so a better one may lie beyond."
        )
    components = _describe_components(model, target, background, validation)
    summary = {
        "format_version": common.FORMAT_VERSION,
        "conclusion": verdicts.conclusion(components, "component"),
        "method": "cpca",
        "source": source,
        "background": background_source,
        "rows": target.rows,
        "background_rows": background.rows,
        "features": len(target.features),
        "settings": {"scaling": model.scaling, "alpha": model.alpha, "seed": seed},
        "notes": notes,
        "alpha": float(model.alpha_),
        "ridge": model.ridge_,
        "alpha_at_grid_end": model.at_grid_end_,
        "components": components,
    }
    headings = [component["name"] for component in components]
    return common.Findings(model, validation, [first, second], headings, summary)


def _describe_components(
    model: CPCA, target: Table, background: Table, validation: Validation
) -> list[dict[str, Any]]:
    parts = [(each.values, np.full(each.rows, at)) for at, each in enumerate((target, background))]
    owners = [0] * len(model.components_)
    features = strongest_features(
        model.contributions_, target.features, parts, owners, "background", validation
    )
    shares = model.target_variance_share_, model.background_variance_share_
    return [
        {
            "name": f"cPC {index + 1}",
            **verdicts.of_component(validation, index),
            "eigenvalue": float(value),
            "target_variance_share": float(shares[0][index]),
            "background_variance_share": float(shares[1][index]),
            "top_features": features[index],
        }
        for index, value in enumerate(model.eigenvalues_)
    ]
