"""Everything that the files and the page are made from."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from fcl_ext._common.csv import csv_text
from fcl_ext._common.json import json_text
from fcl_ext.contrast import CCPCA, CPCA, Validation
from fcl_ext.contrast._report.scores import scores_csv
from fcl_ext.tables import Table

FORMAT_VERSION = 1  # of summary.json


class ClusterMap(NamedTuple):
    """Where to draw the rows of a table whose clusters the command found itself."""

    points: np.ndarray  # [rows, 2]
    description: str


class Findings(NamedTuple):
    model: CPCA | CCPCA
    validation: Validation | None
    tables: list[Table]  # the table, and then its background, with the same columns
    headings: list[str]  # of the clusters or components
    summary: dict[str, Any]
    cluster_map: ClusterMap | None = None

    def files(self) -> dict[str, Iterable[str]]:
        """All but the page."""
        table, weights = self.tables[0], (self.model.contributions_.T + 0.0).tolist()
        body = ([name, *values] for name, values in zip(table.features, weights, strict=True))
        files = {
            "contributions.csv": csv_text([["feature", *self.headings], *body]),
            "scores.csv": scores_csv(self.model, self.headings, self.tables),
            "summary.json": json_text(self.summary),
        }
        if self.cluster_map:
            assert table.labels is not None
            columns = table.positions, table.labels, *self.cluster_map.points.T
            places = zip(*(column.tolist() for column in columns), strict=True)
            files["clusters.csv"] = csv_text([["row", "cluster", "x", "y"], *places])
        return files
