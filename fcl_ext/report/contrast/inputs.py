"""Reads the tables of `fcl contrast`, with their rows' names."""

import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fcl_ext.report.contrast.progress import stage
from fcl_ext.tables import Table, read_table
from fcl_ext.tables._names import NameIndex

# Names lead a table. A later column that differs in every row is more likely a measurement.
_LEADING_COLUMNS = 3
_DECIMAL = re.compile(r"[-+]?\d*[.,]\d+(e[-+]?\d+)?")


class Input(NamedTuple):
    table: Table
    source: str  # as the report names it
    row_names: list[str] | None = None


def read(path: Path, label: str | None = None, **options: Any) -> Input:
    """The options are `read_table`'s."""
    with stage(f"Reading {path.name}"):
        table = read_table(path, label=label, **options)
        return Input(table, path.name, _row_names(path, table, label, options))


def wine() -> Input:
    from sklearn.datasets import load_wine

    data = load_wine()
    table = Table(
        values=data.data,
        features=list(data.feature_names),
        columns=list(data.feature_names),
        labels=data.target,
        clusters=[str(name) for name in data.target_names],
        positions=np.arange(1, len(data.data) + 1),
    )
    return Input(table, "scikit-learn's wine data (Forina et al., UCI)")


def _row_names(
    path: Path, table: Table, label: str | None, options: dict[str, Any]
) -> list[str] | None:
    """The first leading column that is unused, and holds neither decimals nor classes."""
    if path.suffix.lower() == ".npy":
        return None
    index, used = NameIndex(table.columns), set(table.features)
    if label is not None and label in index:
        used.add(table.columns[index.one(label)])
    options = options | {"columns": table.features[:1]}  # The numbers are read already.
    for name in [name for name in table.columns[:_LEADING_COLUMNS] if name not in used]:
        try:
            named = read_table(path, label=name, **options)
        except ValueError:
            continue
        same_rows = np.array_equal(named.positions, table.positions)
        if same_rows and named.labels is not None and 2 * len(named.clusters) > len(table.values):
            names = [*named.clusters, ""]
            if sum(map(bool, map(_DECIMAL.fullmatch, names))) < len(names) / 2:
                return [names[code] for code in named.labels]
    return None
