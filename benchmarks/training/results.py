"""An experiment's page of tables and figures."""

import argparse
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import mean, stdev

from matplotlib.figure import Figure

from benchmarks.timing import markdown_table, script
from benchmarks.training.cells import Cells, Scores


def spread(runs: Sequence[Scores], name: str = "linear_accuracy", digits: int = 3) -> str:
    """The mean over seeds, with the standard deviation where there are several."""
    values = [run[name] for run in runs]
    text = f"{mean(values):.{digits}f}"
    return f"{text} ± {stdev(values):.{digits}f}" if len(values) > 1 else text


class Page:
    def __init__(self, stem: str, title: str, args: argparse.Namespace, cells: Cells) -> None:
        self.stem = f"{stem}_full" if args.full else stem
        self.title, self.args, self.cells = title, args, cells
        self.parts: list[str] = []
        self.figures = 0
        args.out.mkdir(parents=True, exist_ok=True)

    def text(self, text: str) -> None:
        self.parts.append(text + "\n")

    def table(self, title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        self.parts.append(f"## {title}\n\n{markdown_table(header, rows)}")

    def figure(self, title: str, figure: Figure) -> None:
        self.figures += 1
        name = f"{self.stem}_{self.figures}.png"
        figure.savefig(self.args.out / name, dpi=90)
        self.parts.append(f"![{title}]({name})\n")

    def write(self) -> None:
        used = self.cells.used.values()
        command = f"python -m {script()}" + " --full" * self.args.full
        if (cifar := getattr(self.args, "cifar", "cifar10")) != "cifar10":
            command += f" --cifar {Path(cifar).name}"
        hardware = "; ".join(sorted({scores["hardware"] for scores in used}))
        head = (
            f"# {self.title}\n\nWritten by `{command}` on {hardware}. "
            "The protocol is in [docs/experiments.md](../../docs/experiments.md).\n"
        )
        text = "\n".join([head, *self.parts])
        (self.args.out / f"{self.stem}.md").write_text(text, encoding="utf-8")
        print(text)


def curves(
    axis: str,
    ours: Mapping[str, Mapping[int, Sequence[Scores]]],
    paper: Mapping[str, Mapping[int, float]],
) -> Figure:
    """Accuracy and rank against the shortcut's strength, with the paper's accuracy dashed."""
    figure = Figure(figsize=(9, 3.6), layout="constrained")
    left, right = figure.subplots(1, 2)
    for index, (name, levels) in enumerate(ours.items()):
        style = {"color": "grey" if name == "untrained" else f"C{index}", "marker": "o"}
        for axes, score in ((left, "linear_accuracy"), (right, "effective_rank")):
            means = [mean(run[score] for run in runs) for runs in levels.values()]
            axes.plot(list(levels), means, label=name if axes is left else None, **style)
            axes.set(xlabel=axis, ylabel=score.replace("_", " "), xticks=list(levels))
        if name in paper:
            points = zip(*paper[name].items(), strict=True)
            left.plot(*points, "--", label=f"{name} (paper)", **style | {"marker": "x"})
    figure.legend(loc="outside right upper")
    return figure
