"""Fits, tests and describes what sets each cluster apart."""

from typing import Any

import numpy as np

from fcl_ext.contrast import CCPCA, Validation
from fcl_ext.contrast._analysis.features import strongest_features
from fcl_ext.contrast._analysis.notes import noting_doubts, table_notes
from fcl_ext.contrast._analysis.progress import stage
from fcl_ext.contrast._analysis.room import require_room_for_job
from fcl_ext.contrast._report import verdicts
from fcl_ext.contrast._report.findings import FORMAT_VERSION, Findings
from fcl_ext.contrast._validation.validate import validate_fitted
from fcl_ext.tables import Table
from fcl_ext.tables._wording import quoted

MAX_CLUSTERS = 1000


def examine_clusters(
    model: CCPCA, table: Table, seed: int, clustering: dict[str, Any] | None = None
) -> Findings:
    """Fits and tests `model`. `clustering` has the settings by which the labels were found."""
    assert table.labels is not None
    _check_clusters(table)
    require_room_for_job(model, [table], len(table.clusters))
    notes = table_notes(table)
    with stage("Contrasting", measured=True) as progress, noting_doubts(notes):
        model.fit(table.values, table.labels, progress=progress)
    validation = None
    if not clustering:  # Holding rows out cannot test labels that were made from those rows.
        with stage("Testing on held-out rows", measured=True) as progress:
            validation = validate_fitted(model, table.values, table.labels, None, seed, progress)

    if tiny := [table.clusters[index] for index in np.flatnonzero(model.class_counts_ < 5)]:
        notes.append(f"Clusters of fewer than five rows say little: {quoted(tiny)}.")
    if at_end := [table.clusters[index] for index in np.flatnonzero(model.at_grid_end_)]:
        notes.append(
            f"The chosen α is at the end of the grid for {quoted(at_end)}, so a better one may "
            "lie beyond (--alphas)."
        )
    names = "scaling", "alpha", "gamma", "align_signs"
    clusters = _describe_clusters(model, table, validation)
    summary = {
        "format_version": FORMAT_VERSION,
        "conclusion": verdicts.conclusion(clusters, "cluster"),
        "method": "ccpca",
        "source": table.source,
        "rows": table.rows,
        "features": len(table.features),
        "noise_rows": int((table.labels < 0).sum()),
        "settings": {name: getattr(model, name) for name in names} | (clustering or {"seed": seed}),
        "notes": notes,
        "clusters": clusters,
        "alphas": model.path_alphas_.tolist(),
    }
    return Findings(model, validation, [table], table.clusters, summary)


def _check_clusters(table: Table) -> None:
    count, rows = len(table.clusters), table.rows
    if not count:
        raise ValueError("no row has a label")
    if count > MAX_CLUSTERS or count > max(10, rows // 2):
        raise ValueError(
            f"the labels take {count:,} values in {rows:,} rows ({quoted(table.clusters, 3)}), "
            f"which looks like a measurement or an identifier; at most {MAX_CLUSTERS:,} clusters, "
            "and half as many as rows, can be contrasted"
        )


def _describe_clusters(
    model: CCPCA, table: Table, validation: Validation | None
) -> list[dict[str, Any]]:
    assert table.labels is not None
    parts, owners = [(table.values, table.labels + 1)], range(1, len(table.clusters) + 1)
    features = strongest_features(
        model.contributions_, table.features, parts, owners, "rest", validation
    )
    clusters = []
    for index, name in enumerate(table.clusters):
        overlaps = model.path_overlap_[index, model.path_alphas_ == model.alphas_[index]]
        clusters.append(
            {
                "name": name,
                **verdicts.of_cluster(validation, index),
                "rows": int(model.class_counts_[index]),
                "alpha": float(model.alphas_[index]),
                "alpha_at_grid_end": bool(model.at_grid_end_[index]),
                "overlap": int(overlaps[0]) if len(overlaps) else None,
                "path_overlap": model.path_overlap_[index].tolist(),
                "top_features": features[index],
            }
        )
    return clusters
