"""Contributions at a glance: a heatmap in optimal leaf order, or pictures."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from scipy.cluster import hierarchy
from sklearn.cluster import KMeans

from fcl_ext._common.figures import DIVERGING, INK, Figure, shorten

MAX_ROWS = 40
UNPROVEN = " (unproven)"


def relative(contributions: np.ndarray) -> np.ndarray:
    """[features, columns], each column divided by its largest magnitude."""
    largest = np.abs(contributions).max(axis=1, keepdims=True)
    return (contributions / np.where(largest > 0, largest, 1)).T.astype(float)


def leaf_order(points: np.ndarray) -> np.ndarray:
    if len(points) < 3:
        return np.arange(len(points))
    return hierarchy.leaves_list(hierarchy.linkage(points, "complete", optimal_ordering=True))


def group_features(cells: np.ndarray, most: int) -> list[np.ndarray]:
    """At most `most` groups of alike features, each with its strongest member first."""
    if len(cells) <= most:
        return list(np.arange(len(cells))[:, None])
    strength = np.abs(cells).max(axis=1)
    distinct = len(np.unique(cells.round(6), axis=0))
    # Weighted by strength, the rows go to the features that matter and the idle ones share a few.
    labels = KMeans(min(most, distinct), n_init=1, random_state=0).fit_predict(
        cells.round(6), sample_weight=strength**2 + 1e-3
    )
    order = np.argsort(-strength, kind="stable")
    return [order[labels[order] == label] for label in np.unique(labels)]


def ordered_groups(contributions: np.ndarray, max_rows: int) -> list[np.ndarray]:
    """The features of each row of the heatmap, from the top down."""
    if max_rows < 1:
        raise ValueError(f"max_rows must be at least 1, got {max_rows}")
    cells = relative(contributions)
    groups = group_features(cells, max_rows)
    means = np.array([cells[group].mean(axis=0) for group in groups])
    return [groups[index] for index in leaf_order(means)]


def heatmap(
    contributions: np.ndarray,
    groups: Sequence[np.ndarray],
    features: Sequence[str],
    columns: Sequence[str],
    unproven: np.ndarray,
) -> Figure:
    cells = relative(contributions)
    cells = np.array([cells[group].mean(axis=0) for group in groups])
    across = leaf_order(cells.T)
    cells, faded = cells[:, across], unproven[across]
    row_names = [
        shorten(features[first], 34) + (f"  + {len(others):,}" if others else "")
        for first, *others in groups
    ]
    column_names = [
        shorten(columns[index], 24) + UNPROVEN * bool(unproven[index]) for index in across
    ]

    cell_width = min(0.95, 7.4 / len(columns))
    longest = max(map(len, column_names))
    upright = longest * 0.075 > cell_width
    size = (
        1.6 + 0.075 * max(map(len, row_names)) + cell_width * len(columns),
        max(2.2, 0.5 + 0.22 * len(groups)) + upright * 0.07 * longest,
    )
    figure = Figure(size, layout="constrained")
    axes = figure.add_subplot()
    edge = 0.8 if cell_width > 0.1 else 0
    mesh = axes.pcolormesh(cells, cmap=DIVERGING, vmin=-1, vmax=1, edgecolors="w", linewidth=edge)
    for column in np.flatnonzero(faded).tolist():
        axes.axvspan(column, column + 1, fc="w", alpha=0.72, lw=0)
    axes.invert_yaxis()
    axes.set_yticks(np.arange(len(groups)) + 0.5, row_names)
    if cell_width > 0.11:
        axes.set_xticks(np.arange(len(columns)) + 0.5, column_names, rotation=90 * upright)
    else:
        axes.set_xticks([])
    axes.tick_params(length=0, labeltop=True, labelbottom=False, labelcolor=INK)
    axes.spines[:].set_visible(False)
    if cell_width > 0.4:
        for row, column in np.argwhere((np.abs(cells) >= 0.5) & ~faded):
            value = cells[row, column]
            text = f"{value:.2f}".replace("-", "−")
            colour = "w" if abs(value) > 0.6 else INK
            axes.text(column + 0.5, row + 0.55, text, ha="center", va="center", size=8, c=colour)
    bar = figure.colorbar(mesh, ticks=[-1, 0, 1], shrink=min(1, 2 / size[1]), anchor=(0, 1))
    bar.set_label("relative contribution")
    bar.ax.spines[:].set_visible(False)
    return figure


def draw_picture(axes: Axes, weights: np.ndarray, shape: tuple[int, ...]) -> None:
    image = weights.reshape(shape)
    if image.ndim == 3:  # signed weights make no colours, so the channels stand side by side
        image = np.hstack(list(np.moveaxis(image, 0 if shape[0] < shape[2] else 2, 0)))
    limit = np.abs(image).max() or 1
    axes.imshow(image, cmap=DIVERGING, vmin=-limit, vmax=limit, interpolation="none")
    axes.set_axis_off()


def pictures(
    contributions: np.ndarray,
    titles: Sequence[str],
    unproven: np.ndarray,
    shape: tuple[int, ...] | None,
) -> Figure:
    if shape is None:
        raise ValueError("pictures need an image_shape")
    channels = min(shape[0], shape[2]) if len(shape) == 3 else 1
    across = min(len(titles), 5 if channels == 1 else 2)
    down = math.ceil(len(titles) / across)
    figure = Figure((across * (2.0 if channels == 1 else 5.0), 2.1 * down), layout="constrained")
    for index, (weights, title) in enumerate(zip(contributions, titles, strict=True)):
        axes = figure.add_subplot(down, across, index + 1)
        draw_picture(axes, weights, shape)
        axes.images[0].set_alpha(0.3 if unproven[index] else 1)
        axes.set_title(shorten(title, 22) + UNPROVEN * bool(unproven[index]), loc="center")
    return figure
