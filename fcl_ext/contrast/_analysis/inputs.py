"""Reads the tables of `fcl contrast`: one, or a target and a background with the same columns."""

import dataclasses
import itertools
from pathlib import Path
from typing import Any

import numpy as np

from fcl_ext._common.matrices import assembled, row_blocks
from fcl_ext.contrast._analysis.progress import stage
from fcl_ext.tables import Table, read_table
from fcl_ext.tables._labels import NOISE
from fcl_ext.tables._names import NameIndex
from fcl_ext.tables._wording import counted, quoted


def read_input(path: Path, **options: Any) -> Table:
    """The options are `read_table`'s."""
    with stage(f"Reading {path.name}"):
        return read_table(path, **options)


def read_background(path: Path, target: Table, **options: Any) -> Table:
    """A table with the target's columns, matched by name."""
    table, source = read_input(path, columns=target.features, **options), path.name
    known = NameIndex(target.columns)
    extra = [name for name in table.columns if name not in known]
    if extra and table.columns == [str(at) for at in range(len(table.columns))]:
        raise ValueError(
            f"{source} has {len(table.columns):,} columns and the table "
            f"{len(target.columns):,}, with no names to match them by"
        )
    index = NameIndex(table.features)
    if absent := [name for name in target.features if name not in index]:
        raise ValueError(
            f"{source} has no numbers for {quoted(absent)}; leave them out with --ignore"
        )
    table = with_columns(table, [index.one(name) for name in target.features])
    notes = table.notes + [f"Left out what the table lacks: {quoted(extra)}."] * bool(extra)
    return dataclasses.replace(table, features=target.features, notes=notes)


def split_marked(table: Table, column: str, value: str) -> list[Table]:
    """A marked table's target and background."""
    marks = table.marks
    assert marks is not None
    notes = list(table.notes)
    if blank := int((marks == NOISE).sum()):
        notes.append(f"Left out {counted(blank, 'row')} in which {column!r} is blank.")
    parts = []
    for mark, relation in enumerate(["is not", "is"]):
        source = f"{table.source} where {column} {relation} {value}"
        if (count := int((marks == mark).sum())) < 2:
            raise ValueError(f"{source} has {counted(count, 'row')}, and each set needs at least 2")
        part = _with_rows(table, marks == mark)
        parts.append(dataclasses.replace(part, notes=[] if mark else notes, source=source))
    return parts


def with_columns(table: Table, order: list[int]) -> Table:
    if order == list(range(len(table.features))):
        return table
    values = table.values
    return dataclasses.replace(
        table,
        values=assembled((values[at][:, order] for at in row_blocks(values)), values.size),
        features=[table.features[at] for at in order],
        image_shape=None,
    )


def _with_rows(table: Table, mask: np.ndarray) -> Table:
    values = table.values
    return dataclasses.replace(
        table,
        values=assembled((values[at][mask[at]] for at in row_blocks(values)), values.size),
        labels=None if table.labels is None else table.labels[mask],
        marks=None,
        positions=table.positions[mask],
        row_names=table.row_names and list(itertools.compress(table.row_names, mask)),
    )


def wine() -> Table:
    from sklearn.datasets import load_wine

    data = load_wine()
    return Table(
        values=data.data,
        features=list(data.feature_names),
        columns=list(data.feature_names),
        labels=data.target,
        clusters=[str(name) for name in data.target_names],
        positions=np.arange(1, len(data.data) + 1),
        source="scikit-learn's wine data (Forina et al., UCI)",
    )
