"""The report on what varies in a target but not in its background."""

from typing import Any

import numpy as np

from fcl_ext.contrast import CPCA
from fcl_ext.contrast.plots import BackgroundPlots
from fcl_ext.report.contrast import common
from fcl_ext.report.output import json_text
from fcl_ext.report.page import render
from fcl_ext.tables import Table
from fcl_ext.tables._names import NameIndex
from fcl_ext.tables._wording import listing


def build(
    model: CPCA, target: Table, source: str, background: Table, background_source: str
) -> tuple[dict[str, Any], dict[str, str]]:
    """Fits `model`. Returns the summary, and each file's text by its name."""
    if len(background.values) < 2:
        raise ValueError(f"{background_source} has one row, and a background needs at least two")
    rows = len(target.values) + len(background.values)
    common.require_room((rows, len(target.features)), 2, None, model.scaling)
    notes = [f"{source}: {note}" for note in target.notes + common.constant_column_notes(target)]
    notes += [f"{background_source}: {note}" for note in background.notes]
    notes += _unmatched_notes(target, background, background_source)
    others = _in_order(background, target.features, background_source)
    model.fit(target.values, background=others)

    names = [f"cPC {index + 1}" for index in range(len(model.components_))]
    summary = {
        "format_version": common.FORMAT_VERSION,
        "method": "cpca",
        "source": source,
        "background": background_source,
        "rows": len(target.values),
        "background_rows": len(others),
        "features": len(target.features),
        "settings": {"scaling": model.scaling, "alpha": model.alpha},
        "notes": notes,
        "alpha": float(model.alpha_),
        "components": [
            {
                "name": name,
                "eigenvalue": float(value),
                "top_features": [
                    {"name": target.features[at], "contribution": float(weights[at])}
                    for at in common.top_features(weights)
                ],
            }
            for name, value, weights in zip(
                names, model.eigenvalues_, model.contributions_, strict=True
            )
        ],
    }
    labels = target.labels
    plots = BackgroundPlots(
        model,
        target.values,
        others,
        labels=None if labels is None else np.array([*target.clusters, "no label"])[labels],
        features=target.features,
        image_shape=target.image_shape,
    )
    page = render(
        "contrast_background.html",
        title="What varies in the target but not in its background",
        summary=summary,
        headings=names,
        plots=plots,
        labelled=labels is not None,
        **common.page_context(model.contributions_, target, max(len(target.values), len(others))),
    )
    return summary, {
        "contributions.csv": common.contributions_csv(model.contributions_, target, names),
        "summary.json": json_text(summary),
        "report.html": page,
    }


def _unmatched_notes(target: Table, background: Table, source: str) -> list[str]:
    index = NameIndex(target.columns)
    extra = [name for name in background.columns if name not in index]
    if extra and background.columns == [str(at) for at in range(len(background.columns))]:
        raise ValueError(
            f"{source} has {len(background.columns):,} columns and the table "
            f"{len(target.columns):,}, with no names to match them by"
        )
    return [f"{source}: Left out what the table lacks: {listing(extra)}."] if extra else []


def _in_order(background: Table, features: list[str], source: str) -> np.ndarray:
    """The background's values with the target's columns, matched by name."""
    index = NameIndex(background.features)
    if absent := [name for name in features if name not in index]:
        raise ValueError(
            f"{source} has no numbers for {listing(absent)}; leave them out with --ignore"
        )
    order = [index.one(name) for name in features]
    in_order = order == list(range(len(background.features)))
    return background.values if in_order else background.values[:, order]
