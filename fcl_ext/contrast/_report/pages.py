"""report.html, for clusters or for a background."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from fcl_ext._common.figures import styled
from fcl_ext._common.page import render
from fcl_ext.contrast import CPCA
from fcl_ext.contrast._report import verdicts
from fcl_ext.contrast._report.findings import Findings
from fcl_ext.contrast.plots import BackgroundPlots, ClusterPlots
from fcl_ext.contrast.plots._heatmap import MAX_ROWS, relative
from fcl_ext.contrast.plots._marks import cluster_map
from fcl_ext.contrast.plots._samples import SAMPLE_ROWS, strongest

MAX_SECTIONS = 30
_CELLS_IN_PAGE = 10_000
# Beyond this many rows and columns, a sweep for other views takes longer than all else together.
_MOST_SWEPT = 500


def page(findings: Findings, progress: Callable[[float], object]) -> str:
    def one_by_one(indices: list[int]) -> Iterator[int]:
        for done, index in enumerate(indices):
            progress(done / len(indices))
            yield index

    is_cpca = isinstance(findings.model, CPCA)
    return render(
        __package__,
        "contrast_background.html" if is_cpca else "contrast_clusters.html",
        **(_background_context(findings) if is_cpca else _cluster_context(findings)),
        **_contributions_context(findings),
        summary=findings.summary,
        strongest=findings.validation and findings.validation.strongest,
        progress=one_by_one,
        p_text=verdicts.p_text,
        held_out_text=verdicts.held_out_text,
    )


def _cluster_context(findings: Findings) -> dict[str, Any]:
    table, found = findings.tables[0], findings.cluster_map
    assert table.labels is not None
    counts = np.array([cluster["rows"] for cluster in findings.summary["clusters"]])
    return {
        "title": "What sets each cluster apart",
        "headings": [f"Cluster {name}" if name.isdigit() else name for name in table.clusters],
        "detailed": sorted(np.argsort(-counts, kind="stable")[:MAX_SECTIONS].tolist()),
        "plots": ClusterPlots(
            findings.model,
            table.values,
            table.labels,
            features=table.features,
            names=table.clusters,
            image_shape=table.image_shape,
            validation=findings.validation,
        ),
        "map": found and styled(cluster_map)(found.points, table.labels, table.clusters),
        "map_caption": found and found.description,
        "sampled": _sampled(max(counts.max(), table.rows - counts.min())),
    }


def _background_context(findings: Findings) -> dict[str, Any]:
    target, background = findings.tables
    labels, sizes = target.labels, (target.rows, background.rows)
    return {
        "title": "What varies in the target but not in its background",
        "headings": findings.headings,
        "plots": BackgroundPlots(
            findings.model,
            target.values,
            background.values,
            labels=None if labels is None else np.array([*target.clusters, "no label"])[labels],
            features=target.features,
            image_shape=target.image_shape,
            validation=findings.validation,
        ),
        "labelled": labels is not None,
        "was_split": findings.validation is not None and findings.validation.stability.any(),
        "other_alphas": None if min(sum(sizes), len(target.features)) <= _MOST_SWEPT else [0],
        "sampled": _sampled(max(sizes)),
    }


def _contributions_context(findings: Findings) -> dict[str, Any]:
    contributions, table = findings.model.contributions_, findings.tables[0]
    shades = relative(contributions)
    kept = strongest(np.abs(shades).max(axis=1), min(1000, _CELLS_IN_PAGE // len(contributions)))
    if findings.validation:
        shades *= findings.validation.holds
    return {
        "table_rows": [
            (table.features[at], list(zip(contributions[:, at].tolist(), shades[at], strict=True)))
            for at in np.sort(kept)
        ],
        "grouped": len(table.features) > MAX_ROWS,
        "is_image": table.image_shape is not None,
    }


def _sampled(largest_group: int) -> int | None:
    return SAMPLE_ROWS if largest_group > SAMPLE_ROWS else None
