"""Draws the speed-ups that fisher.py and contrast_floor.py last recorded."""

import statistics
from collections import defaultdict

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from timing import RESULTS

RIVALS = {"against eager": "#7db7e8", "against compiled": "#f2bf6e"}
BAR = 0.38

Rows = list[dict[str, str]]


def read_table(name: str) -> Rows:
    lines = (RESULTS / name).read_text(encoding="utf-8").splitlines()
    header, _, *rows = (line.strip("| ").split(" | ") for line in lines if line.startswith("|"))
    return [dict(zip(header, row, strict=True)) for row in rows]


def draw(axes: Axes, title: str, rows: Rows) -> None:
    """A bar for each shape and rival, at the median of the shape's rows, with their range."""
    shapes: dict[str, Rows] = defaultdict(list)
    for row in rows:
        shapes[row["shape"]].append(row)
    for side, (rival, colour) in zip((-0.5, 0.5), RIVALS.items(), strict=True):
        ratios = [[float(row[rival].rstrip("×")) for row in each] for each in shapes.values()]
        middles = [statistics.median(each) for each in ratios]
        places = [index + side * BAR for index in range(len(shapes))]
        bars = axes.barh(places, middles, BAR, color=colour, label=f"{rival} PyTorch")
        axes.bar_label(bars, fmt="{:.1f}×", label_type="center", size=9)
        axes.hlines(places, [*map(min, ratios)], [*map(max, ratios)], color="0.15", linewidth=1)
    axes.set_yticks(range(len(shapes)), list(shapes))
    axes.set(xlabel="times as fast", ylim=(len(shapes) - 0.5, -0.5))
    axes.set_title(title, loc="left", size=11)
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    draw(
        left,
        "Fisher loss, forward and backward\nmedian and range over objectives and data",
        read_table("fisher.md"),
    )
    uniform = [row for row in read_table("contrast_floor.md") if row["data"] == "uniform"]
    draw(right, "ccPCA, 40 values of α\nuniform rows", uniform)
    figure.legend(
        *left.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    figure.savefig(RESULTS / "speedups.png", dpi=130)


if __name__ == "__main__":
    main()
