"""Fits, tests and describes what varies in a target but not in its background."""

from typing import Any

import numpy as np

from fcl_ext.contrast import CPCA, Validation
from fcl_ext.contrast._analysis.features import strongest_features
from fcl_ext.contrast._analysis.notes import noting_doubts, repeated_row_notes, table_notes
from fcl_ext.contrast._analysis.progress import stage
from fcl_ext.contrast._analysis.room import require_room_for_job
from fcl_ext.contrast._report import verdicts
from fcl_ext.contrast._report.findings import FORMAT_VERSION, Findings
from fcl_ext.contrast._validation.validate import validate_fitted
from fcl_ext.tables import Table


def examine_sets(model: CPCA, target: Table, background: Table, seed: int) -> Findings:
    """Fits and tests `model` on a target and its background, which has the same columns."""
    if background.rows < 2:
        raise ValueError(f"{background.source} has one row, and a background needs at least two")
    require_room_for_job(model, [target, background], 2)
    notes = [f"{target.source}: {note}" for note in table_notes(target)]
    theirs = background.notes + repeated_row_notes(background)
    notes += [f"{background.source}: {note}" for note in theirs]
    with stage("Contrasting"), noting_doubts(notes):
        model.fit(target.values, background=background.values)
    with stage("Testing on held-out rows", measured=True) as progress:
        validation = validate_fitted(model, target.values, None, background.values, seed, progress)

    if model.at_grid_end_:
        chosen = "ridge" if model.ridge_ else "α"
        notes.append(
            f"The chosen {chosen} is at the end of the grid, so a better one may lie beyond."
        )
    components = _describe_components(model, target, background, validation)
    summary = {
        "format_version": FORMAT_VERSION,
        "conclusion": verdicts.conclusion(components, "component"),
        "method": "cpca",
        "source": target.source,
        "background": background.source,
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
    return Findings(model, validation, [target, background], headings, summary)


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
