"""Carries out `fcl contrast`: reads the tables, builds the report and writes it."""

import dataclasses
import json
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_wine

from fcl_ext.contrast import CCPCA, CPCA
from fcl_ext.contrast.plots._rows import check_image_shape
from fcl_ext.report.contrast import background, clusters, common
from fcl_ext.report.contrast.clustering import find_clusters
from fcl_ext.report.output import check_folder, write_files
from fcl_ext.tables import Table, read_table

_FILES = ("contributions.csv", "summary.json", "report.html")


def run(args: Namespace) -> dict[str, Any]:
    """Returns the summary."""
    check_folder(args.out)
    earlier = ["clusters.csv"] if _has_found_clusters(args.out) else []
    for name in [*_FILES, *earlier, *(["clusters.csv"] if args.cluster else [])]:
        for path in filter(None, (args.table, args.background)):
            if (args.out / name).resolve() == path.resolve():
                raise ValueError(f"the report would replace {path}; choose another --out")

    table = _wine() if args.table is None else _read(args.table, args, args.label)
    source = (
        "scikit-learn's wine data (Forina et al., UCI)" if args.table is None else args.table.name
    )
    if args.image:
        shape = check_image_shape(args.image, len(table.features))
        table = dataclasses.replace(table, image_shape=shape)
    build = _against_background if args.background else _against_rest
    summary, files = build(args, table, source)
    write_files(args.out, files, obsolete=earlier)
    return summary


def _against_rest(
    args: Namespace, table: Table, source: str
) -> tuple[dict[str, Any], dict[str, str]]:
    model = CCPCA(**_given(args, "alpha", "alphas", "gamma", "scaling", "align_signs"))
    clustering = None
    if args.cluster:
        # Both refusals come before the slow search for clusters.
        common.require_room(table.values.shape, args.clusters or 2, model.alphas, model.scaling)
        common.constant_column_notes(table)
        clustering = find_clusters(
            table.values,
            args.cluster,
            args.clusters,
            args.eps,
            model.scaling != "none",
            args.seed or 0,
        )
        names = [str(index) for index in range(clustering.labels.max() + 1)]
        table = dataclasses.replace(table, labels=clustering.labels, clusters=names)
    return clusters.build(model, table, source, clustering)


def _against_background(
    args: Namespace, table: Table, source: str
) -> tuple[dict[str, Any], dict[str, str]]:
    other = read_table(
        args.background, columns=table.features, missing=args.missing, decimal=args.decimal
    )
    model = CPCA(args.components or min(2, len(table.features)), **_given(args, "alpha", "scaling"))
    return background.build(model, table, source, other, args.background.name)


def _given(args: Namespace, *names: str) -> dict[str, Any]:
    """The options that the user set; the estimators hold the defaults."""
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def _read(path: Path, args: Namespace, label: str | None) -> Table:
    options = _given(args, "columns", "ignore", "missing", "decimal", "sheet")
    return read_table(path, label=label, **options)


def _wine() -> Table:
    wine = load_wine()
    return Table(
        values=wine.data,
        features=list(wine.feature_names),
        columns=list(wine.feature_names),
        labels=wine.target,
        clusters=[str(name) for name in wine.target_names],
        positions=np.arange(1, len(wine.data) + 1),
    )


def _has_found_clusters(folder: Path) -> bool:
    """Whether the folder's clusters.csv is an earlier run's, and so not the user's own."""
    try:
        return "cluster" in json.loads((folder / "summary.json").read_bytes())["settings"]
    except (OSError, ValueError, KeyError, TypeError):
        return False
