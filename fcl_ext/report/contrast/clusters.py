"""The report on what sets each cluster apart."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from tqdm import tqdm

from fcl_ext._figures import styled
from fcl_ext.contrast import CCPCA
from fcl_ext.contrast.plots import ClusterPlots
from fcl_ext.contrast.plots._clusters import path_step
from fcl_ext.contrast.plots._marks import cluster_map
from fcl_ext.contrast.plots._rows import cluster_sums
from fcl_ext.report.contrast import common
from fcl_ext.report.contrast.clustering import Clustering
from fcl_ext.report.output import csv_text, json_text
from fcl_ext.report.page import render
from fcl_ext.tables import Table
from fcl_ext.tables._wording import listing

MAX_CLUSTERS = 1000
MAX_SECTIONS = 30


def build(
    model: CCPCA, table: Table, source: str, clustering: Clustering | None
) -> tuple[dict[str, Any], dict[str, str]]:
    """Fits `model`. Returns the summary, and each file's text by its name."""
    assert table.labels is not None
    _check_clusters(table)
    common.require_room(table.values.shape, len(table.clusters), model.alphas, model.scaling)
    notes = [*table.notes, *common.constant_column_notes(table)]
    style = "{desc} {percentage:3.0f}% {bar} {remaining}"
    with tqdm(desc="Contrasting", total=1, bar_format=style, leave=False, disable=None) as bar:
        model.fit(table.values, table.labels, progress=lambda done: bar.update(done - bar.n))

    if tiny := [table.clusters[index] for index in np.flatnonzero(model.class_counts_ < 5)]:
        notes.append(f"Clusters of fewer than five rows say little: {listing(tiny)}.")
    settings = {name: model.get_params()[name] for name in ("scaling", "alpha", "gamma")}
    summary = {
        "format_version": common.FORMAT_VERSION,
        "method": "ccpca",
        "source": source,
        "rows": len(table.values),
        "features": len(table.features),
        "noise_rows": int((table.labels < 0).sum()),
        "settings": {
            **settings,
            "align_signs": model.align_signs,
            **(clustering.settings if clustering else {}),
        },
        "notes": notes,
        "alphas": model.path_alphas_.tolist(),
        "clusters": _describe_clusters(model, table),
    }
    files = {
        "contributions.csv": common.contributions_csv(model.contributions_, table, table.clusters),
        "summary.json": json_text(summary),
        "report.html": _page(model, table, summary, clustering),
    }
    if clustering:
        rows = zip(table.positions.tolist(), table.labels.tolist(), strict=True)
        places = clustering.points.tolist()
        body = ([*row, *place] for row, place in zip(rows, places, strict=True))
        files["clusters.csv"] = csv_text([["row", "cluster", "x", "y"], *body])
    return summary, files


def _check_clusters(table: Table) -> None:
    count, rows = len(table.clusters), len(table.values)
    if not count:
        raise ValueError("no row has a label")
    if count > MAX_CLUSTERS or count > max(10, rows // 2):
        raise ValueError(
            f"the labels take {count:,} values in {rows:,} rows ({listing(table.clusters, 3)}), "
            f"which looks like a measurement or an identifier; at most {MAX_CLUSTERS:,} clusters, "
            "and half as many as rows, can be contrasted"
        )


def _describe_clusters(model: CCPCA, table: Table) -> list[dict[str, Any]]:
    assert table.labels is not None
    # Sums of standardised rows, so that a large offset does not swamp the differences.
    sums, squares = cluster_sums(table.values, table.labels, model)
    rows, total = len(table.values), sums.sum(axis=0)
    deviation = np.sqrt(squares / rows)

    def in_units(value: float, at: int) -> float:
        scale = float(model.scale_[at])
        mean = float(model.mean_[at]) + scale * float(value)
        return 0.0 if abs(mean) < 1e-12 * scale * deviation[at] else mean  # rounding, not a value

    clusters = []
    for index, name in enumerate(table.clusters):
        size, step = int(model.class_counts_[index]), path_step(model, index)
        inside, outside = sums[index] / size, (total - sums[index]) / (rows - size)
        features = [
            {
                "name": table.features[at],
                "contribution": float(model.contributions_[index, at]),
                "mean": in_units(inside[at], at),
                "rest_mean": in_units(outside[at], at),
                "shift": float((inside[at] - outside[at]) / deviation[at]),
            }
            for at in common.top_features(model.contributions_[index])
        ]
        clusters.append(
            {
                "name": name,
                "rows": size,
                "alpha": float(model.alphas_[index]),
                "overlap": None if step is None else int(model.path_overlap_[index, step]),
                "path_overlap": model.path_overlap_[index].tolist(),
                "top_features": features,
            }
        )
    return clusters


def _page(
    model: CCPCA, table: Table, summary: dict[str, Any], clustering: Clustering | None
) -> str:
    assert table.labels is not None
    headings = [f"Cluster {name}" if name.isdigit() else name for name in table.clusters]
    plots = ClusterPlots(
        model,
        table.values,
        table.labels,
        features=table.features,
        names=table.clusters,
        image_shape=table.image_shape,
    )
    largest = np.argsort(-model.class_counts_, kind="stable")[:MAX_SECTIONS]
    biggest_group = max(model.class_counts_.max(), len(table.values) - model.class_counts_.min())

    def progress(items: list[int]) -> Iterable[int]:
        return tqdm(items, desc="Drawing", unit="cluster", leave=False, disable=None)

    return render(
        "contrast_clusters.html",
        title="What sets each cluster apart",
        summary=summary,
        headings=headings,
        detailed=sorted(largest.tolist()),
        plots=plots,
        map=clustering and styled(cluster_map)(clustering.points, table.labels, table.clusters),
        map_caption=clustering and clustering.description,
        progress=progress,
        **common.page_context(model.contributions_, table, biggest_group),
    )
