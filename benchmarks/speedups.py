"""Draws the speed-ups that the benchmarks of the loss and of ccPCA last recorded."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.timing import RESULTS

RIVALS = {"against eager": "#7db7e8", "against compiled": "#f2bf6e"}
BAR = 0.38

Rows = list[dict[str, str]]


def read_table(name: str) -> Rows:
    """A page's first table."""
    parts = (RESULTS / name).read_text(encoding="utf-8").split("\n\n")
    lines = next(part for part in parts if part.startswith("|")).splitlines()
    header, _, *rows = (line.strip("| ").split(" | ") for line in lines)
    return [dict(zip(header, row, strict=True)) for row in rows]


def draw(axes: Axes, title: str, rows: Rows) -> None:
    """A bar for each row and rival."""
    for side, (rival, colour) in zip((-0.5, 0.5), RIVALS.items(), strict=True):
        ratios = [float(row[rival].rstrip("×")) for row in rows]
        places = [index + side * BAR for index in range(len(rows))]
        bars = axes.barh(places, ratios, BAR, color=colour, label=f"{rival} PyTorch")
        axes.bar_label(bars, fmt="{:.1f}×", label_type="center", size=9)
    axes.set_yticks(range(len(rows)), [row["shape"] for row in rows])
    axes.set(xlabel="times as fast", ylim=(len(rows) - 0.5, -0.5))
    axes.set_title(title, loc="left", size=11)
    axes.spines[["top", "right"]].set_visible(False)


def main() -> None:
    figure = Figure(figsize=(10, 4), layout="constrained")
    left, right = figure.subplots(1, 2)
    default = [row for row in read_table("loss_speed.md") if row["settings"] == "defaults"]
    draw(left, "Fisher loss, forward and backward\ntwo views, default settings", default)
    uniform = [row for row in read_table("contrast_floor.md") if row["data"] == "uniform"]
    draw(right, "ccPCA, 40 values of α\nuniform rows", uniform)
    figure.legend(
        *left.get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False
    )
    figure.savefig(RESULTS / "speedups.png", dpi=130)


if __name__ == "__main__":
    main()
