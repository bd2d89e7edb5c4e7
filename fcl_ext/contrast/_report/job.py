"""Carries out `fcl contrast`: reads the tables, builds the report and writes it."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fcl_ext._common.csv import csv_text
from fcl_ext._common.output import Output
from fcl_ext.contrast import CCPCA, CPCA
from fcl_ext.contrast._inputs import check_image_shape
from fcl_ext.contrast._report import background, clusters, common, counts, inputs
from fcl_ext.contrast._report.inputs import Input
from fcl_ext.contrast._report.progress import stage

if TYPE_CHECKING:
    from fcl_ext.contrast._report.clustering import Clustering

_ALWAYS_WRITTEN = ("contributions.csv", "scores.csv", "summary.json")


@dataclasses.dataclass(frozen=True)
class Request:
    """The command's options. None leaves the default to the reader or the estimator."""

    out: Path
    table: Path | None = None
    background: Path | None = None
    background_where: tuple[str, str] | None = None
    label: str | None = None
    no_page: bool = False
    seed: int | None = None
    cluster: str | None = None
    clusters: int | None = None
    eps: float | None = None
    columns: Sequence[str] | None = None
    ignore: Sequence[str] | None = None
    missing: Sequence[str] | None = None
    decimal: str | None = None
    separator: str | None = None
    sheet: str | None = None
    layer: str | None = None
    normalize: str | None = None
    top_features: int | None = None
    image: Sequence[int] | None = None
    scaling: str | None = None
    alpha: float | str | None = None
    alphas: Sequence[float] | None = None
    gamma: float | None = None
    align_signs: bool | None = None
    components: int | None = None
    max_features: int | None = None

    def given(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


OPTIONS = {field.name for field in dataclasses.fields(Request)}


def run(request: Request) -> dict[str, Any]:
    """Returns the summary."""
    names = [*_ALWAYS_WRITTEN, *["report.html"] * (not request.no_page)]
    names += ["clusters.csv"] * bool(request.cluster)
    # An earlier run's page must not stay beside this run's numbers.
    output = Output(
        request.out,
        "contrast",
        names,
        obsolete=["report.html", "clusters.csv"],
        inputs=[request.table, request.background],
    )
    findings, clustering = _examine(request, _read(request))
    settings = request.given("layer", "normalize", "top_features", "max_features")
    findings.summary["settings"].update(settings)
    files = findings.files()
    if clustering:
        files["clusters.csv"] = _clusters_csv(findings.inputs[0], clustering)
    if not request.no_page:
        with stage("Drawing the page", measured=True) as progress:
            from fcl_ext.contrast._report import pages  # matplotlib is slow to import.

            files["report.html"] = pages.page(findings, clustering, progress)
    output.write(files)
    return findings.summary


def _read(request: Request) -> list[Input]:
    """The table, and then its background if it has one."""
    shared = request.given("missing", "decimal", "separator", "layer")
    own = request.given("label", "columns", "ignore", "sheet") | {"mark": request.background_where}
    given = inputs.read(request.table, **shared, **own) if request.table else inputs.wine()
    if request.image:
        shape = check_image_shape(request.image, len(given.table.features))
        given = given._replace(table=dataclasses.replace(given.table, image_shape=shape))
    parts = [given]
    if request.background:
        parts.append(inputs.read_background(request.background, given.table, **shared))
    parts = counts.normalised(parts) if request.normalize else counts.noting_raw_counts(parts)
    if request.background_where:
        parts = inputs.split(parts[0], *request.background_where)
    return counts.most_variable(parts, request.top_features) if request.top_features else parts


def _examine(request: Request, parts: list[Input]) -> tuple[common.Findings, "Clustering | None"]:
    given, table, seed = parts[0], parts[0].table, request.seed or 0
    # Dividing by deviations would raise the noise of rare genes to the level of real programmes.
    scaling = request.scaling or ("none" if request.normalize else "pooled")
    if len(parts) == 2:
        count = request.components or min(2, len(table.features))
        cpca = CPCA(
            count, scaling=scaling, **{"alpha": "auto", **request.given("alpha", "max_features")}
        )
        return background.examine(cpca, given, parts[1], seed), None

    options = request.given("alpha", "alphas", "gamma", "align_signs", "max_features")
    model = CCPCA(scaling=scaling, **options)
    if not request.cluster:
        return clusters.examine(model, given, seed), None
    # Both refusals come before the slow search for clusters.
    common.require_room([table], request.clusters or 2, model.alphas, model.scaling)
    common.constant_column_notes(table)
    with stage("Finding clusters"):
        from fcl_ext.contrast._report.clustering import find_clusters

        scale = model.scaling != "none"
        found = find_clusters(
            table.values, request.cluster, request.clusters, request.eps, scale, seed
        )
    names = [str(index) for index in range(found.labels.max() + 1)]
    table = dataclasses.replace(table, labels=found.labels, clusters=names)
    return clusters.examine(model, given._replace(table=table), seed, found.settings), found


def _clusters_csv(given: Input, clustering: "Clustering") -> str:
    columns = given.table.positions, clustering.labels, *clustering.points.T
    body = zip(*(column.tolist() for column in columns), strict=True)
    return csv_text([["row", "cluster", "x", "y"], *body])
