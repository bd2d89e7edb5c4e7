"""Drawings of one group of rows against another."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Ellipse
from scipy.ndimage import gaussian_filter1d

from fcl_ext._common.figures import (
    ACCENT,
    INK,
    MUTED,
    NEUTRAL,
    Figure,
    category_colour,
    few_ticks,
    shorten,
)
from fcl_ext._common.matrices import Matrix
from fcl_ext.contrast.plots._samples import column, strongest

_POINTS = 160


def alpha_label(alpha: float) -> str:
    return f"α = {alpha:.3g}" if alpha < 999 else f"α = {alpha:,.0f}"


def _visible_range(*groups: np.ndarray) -> tuple[float, float]:
    """The groups without their far outliers, one of which would squeeze all else into a line."""
    ends = np.array([np.quantile(group, [0, 0.01, 0.99, 1]) for group in groups])
    least, low = map(float, ends[:, :2].min(axis=0))
    high, most = map(float, ends[:, 2:].max(axis=0))
    if high > low:
        least, most = max(least, low - (high - low) / 4), min(most, high + (high - low) / 4)
    if most - least <= 1e-12 * abs(most):
        return least - max(0.5, abs(least) / 100), most + max(0.5, abs(most) / 100)
    return least, most


def _density(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """A Gaussian kernel estimate with Silverman's bandwidth, scaled to a peak of 1."""
    counts = np.histogram(values, _POINTS, (low, high))[0].astype(float)
    quartiles = np.quantile(values, [0.25, 0.75])
    spread = min(values.std(), (quartiles[1] - quartiles[0]) / 1.34)
    bandwidth = 0.9 * spread * len(values) ** -0.2 * _POINTS / (high - low)
    curve = gaussian_filter1d(counts, np.clip(bandwidth, 1.2, _POINTS), mode="constant")
    return curve / (curve.max() or 1)


def draw_densities(axes: Axes, inside: np.ndarray, outside: np.ndarray, base: float = 0) -> None:
    """Two curves over 0..1, rising from `base` by less than 1."""
    low, high = _visible_range(inside, outside)
    margin = 0.1 * (high - low)
    across = np.r_[0, np.linspace(0, 1, _POINTS), 1]
    for values, colour in ((outside, NEUTRAL), (inside, ACCENT)):
        curve = np.r_[0, _density(values, low - margin, high + margin), 0]
        axes.fill(across, base + 0.82 * curve, fc=to_rgba(colour, 0.35), ec=colour, lw=0.8)


def draw_fitted_and_held_out(
    axes: Axes, fitted: Sequence[np.ndarray], held_out: Sequence[np.ndarray] | None
) -> None:
    """A cluster against its rest on the rows that a direction was fitted to, and on others."""
    rows = {"fitted rows": fitted, **({"held-out rows": held_out} if held_out else {})}
    for row, (name, groups) in enumerate(rows.items()):
        draw_densities(axes, groups[0], groups[1], -row)
        font: dict[str, Any] = {"color": INK, "weight": "bold"} if row else {"color": MUTED}
        axes.text(-0.02, 0.1 - row, name, ha="right", size=8, **font)
    axes.set_xlim(-0.36, 1)
    axes.set_axis_off()


def _is_mostly_zero(*groups: np.ndarray) -> bool:
    """In some group, and with more than one other value, unlike a column of yes and no."""
    both = np.concatenate(groups)
    others = both[both != 0]
    return any(np.mean(each == 0) > 0.5 for each in groups) and bool((others != others[:1]).any())


def draw_histograms(axes: Axes, name: str, inside: np.ndarray, outside: np.ndarray) -> None:
    inside, outside = inside.astype(float), outside.astype(float)
    sizes = len(inside), len(outside)
    if _is_mostly_zero(inside, outside):
        # One bar at zero would flatten all others, so the zeros are told in words.
        inside, outside = inside[inside != 0], outside[outside != 0]
        for place, colour, text in (
            (0.86, ACCENT, f"not zero in {len(inside) / sizes[0]:.1%}"),
            (0.62, MUTED, f"against {len(outside) / sizes[1]:.1%}"),
        ):
            axes.text(1, place, text, color=colour, size=8, ha="right", transform=axes.transAxes)
    low, high = _visible_range(*(group for group in (inside, outside) if len(group)))
    bins = int(np.clip(2.5 * np.sqrt(min(len(inside), len(outside))), 12, 40))
    if all((group == group.round()).all() for group in (inside, outside)):
        # Bins that hold unequally many whole numbers would draw a comb.
        width = np.ceil((high - low + 1) / bins)
        edges = np.ceil(low) - 0.5 + width * np.arange((high - np.ceil(low)) // width + 2)
    else:
        edges = np.linspace(low, high, bins + 1)
    for values, size, colour in ((outside, sizes[1], NEUTRAL), (inside, sizes[0], ACCENT)):
        shares = np.histogram(values, edges)[0] / size
        outline = np.repeat(edges, 2), np.r_[0, np.repeat(shares, 2), 0]
        axes.fill(*outline, fc=to_rgba(colour, 0.35), ec=colour, lw=0.8)
    axes.set_title(name, y=1, pad=3)
    axes.set_ylim(bottom=0)
    if axes.texts:
        axes.set_xlim(right=edges[-1] + 0.3 * (edges[-1] - edges[0]))
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    axes.xaxis.set_major_locator(few_ticks())


def top_features(
    weights: np.ndarray,
    names: Sequence[str],
    groups: Sequence[tuple[Matrix, np.ndarray]],
    count: int,
) -> Figure:
    """Each of the two groups is a matrix and the numbers of its rows to draw."""
    if count < 1:
        raise ValueError(f"count must be at least 1, got {count}")
    features = strongest(weights, count)
    height = 1.15 * len(features)
    figure = Figure((5, height))
    margins = {"left": 0.03, "right": 0.97, "top": 1 - 0.22 / height, "bottom": 0.3 / height}
    grid = figure.add_gridspec(len(features), 1, hspace=0.85, **margins)
    for row, at in enumerate(features):
        name = shorten(names[at], 56)
        inside, outside = (column(values, rows, at) for values, rows in groups)
        draw_histograms(figure.add_subplot(grid[row]), name, inside, outside)
    return figure


def draw_points(axes: Axes, points: np.ndarray, codes: np.ndarray) -> None:
    """Coloured by code, over grey points for -1. Drawn as pixels, so the page stays small."""
    size = float(np.clip(12_000 / len(points), 3, 20))
    # Mixed, so that no group hides another merely by coming later.
    order = np.random.default_rng(0).permutation(len(codes))
    order = order[np.argsort(codes[order] >= 0, kind="stable")]
    palette = np.array([*map(category_colour, range(codes.max() + 1)), to_rgba("#cbd1d9")])
    x, y = points[order].T
    axes.scatter(x, y, size, palette[codes[order]], lw=0, alpha=0.85, rasterized=True)
    axes.set(xticks=[], yticks=[])
    axes.spines[:].set_visible(True)


def outline_background(axes: Axes, points: np.ndarray) -> None:
    """Marks two deviations of the background, whose points the target's would otherwise hide."""
    spans = np.ptp([axes.get_xlim(), axes.get_ylim()], axis=1)
    centre = tuple(points.mean(axis=0))
    if (points.std(axis=0) < 0.004 * spans).all():
        axes.plot(*centre, marker="+", ms=12, mew=1.5, color=INK)
        tag = {"boxstyle": "round", "fc": "w", "ec": "none", "alpha": 0.8}
        axes.annotate(
            "all background rows", centre, (9, 7), textcoords="offset points", size=8, bbox=tag
        )
        return
    variances, directions = np.linalg.eigh(np.cov(points.T))
    height, width = 4 * np.sqrt(variances.clip(0))
    angle = np.degrees(np.arctan2(directions[1, 1], directions[0, 1]))
    axes.add_artist(Ellipse(centre, width, height, angle=angle, fill=False, ec=INK, lw=1))


def cluster_map(points: np.ndarray, codes: np.ndarray, names: Sequence[str]) -> Figure:
    figure = Figure((7, 5), layout="constrained")
    axes = figure.add_subplot()
    draw_points(axes, points, codes)
    for code, name in enumerate(names):
        members = points[codes == code]
        x, y = members[np.linalg.norm(members - members.mean(axis=0), axis=1).argmin()]
        tag = {"boxstyle": "round", "fc": "w", "ec": category_colour(code), "alpha": 0.9}
        axes.text(x, y, shorten(name), ha="center", va="center", weight="bold", bbox=tag)
    return figure
