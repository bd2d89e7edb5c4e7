"""The spectra."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullFormatter

from fcl_ext._common.figures import ACCENT, INK, MUTED, NEUTRAL, Figure, styled

_TRAINED = "#1d5fa8"
_LEAST_RATIO = 0.1
_LEAST_SHOWN = 1e-3


@styled
def input_spectrum(unmoved: dict[str, Any]) -> Figure:
    ratios, threshold = np.array(unmoved["fisher_ratios"]), unmoved["threshold"]
    # What never varies, such as a constant channel's waves, has ratio 0.
    ratios = ratios[: max((ratios > _LEAST_RATIO).sum(), 1)].clip(_LEAST_RATIO)
    figure = Figure((5.2, 2.6), layout="constrained")
    axes = figure.add_subplot()
    colours = np.where(ratios > threshold, ACCENT, NEUTRAL)
    size = np.clip(600 / len(ratios), 5, 22)
    axes.scatter(np.arange(1, len(ratios) + 1), ratios, size, colours, lw=0, zorder=3)
    for level, text, colour in ((threshold, "shortcut", ACCENT), (1, "noise", MUTED)):
        axes.axhline(level, color=colour, lw=0.8, ls="--")
        axes.text(1.01, level, text, c=colour, va="center", transform=axes.get_yaxis_transform())
    _logarithmic(axes, "direction", "Fisher ratio")
    axes.set(xlim=(0, len(ratios) + 1), ylim=(_LEAST_RATIO / 2, 5 * max(ratios[0], threshold)))
    return figure


@styled
def feature_spectrum(encoder: dict[str, Any], key: str, label: str) -> Figure:
    figure = Figure((5.2, 2.6), layout="constrained")
    axes = figure.add_subplot()
    for name, colour, dashes in (("trained", _TRAINED, "-"), ("untrained", NEUTRAL, "--")):
        if not encoder[name]:
            continue
        values = np.array(encoder[name][key])
        if key == "singular_values":
            values /= values[0] or 1
        _curve(axes, values.clip(_LEAST_SHOWN), color=colour, ls=dashes, label=name)
    _logarithmic(axes, "direction", label)
    if encoder["untrained"]:
        axes.legend(labelcolor=INK)
    return figure


def _curve(axes: Axes, values: Sequence[float] | np.ndarray, **look: Any) -> None:
    axes.plot(np.arange(1, len(values) + 1), values, marker="." if len(values) < 30 else "", **look)


def _logarithmic(axes: Axes, across: str, up: str) -> None:
    axes.set(yscale="log", xlabel=across, ylabel=up)
    # The usual labels are formulas, which the shared style does not parse.
    plain = FuncFormatter(lambda value, _: f"{value:,.0f}" if value >= 1 else f"{value:g}")
    axes.yaxis.set_major_formatter(plain)
    axes.yaxis.set_minor_formatter(NullFormatter())
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
