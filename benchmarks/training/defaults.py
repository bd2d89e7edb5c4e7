"""The search over objective, reg, margin and normalize that chose the operator's defaults.

Every score is a linear probe's accuracy on held-out training images.
"""

from statistics import mean

import numpy as np
from matplotlib.figure import Figure

from benchmarks.training.cells import Cells, Settings, cifar_parser
from benchmarks.training.results import Page

WIDTHS = (32, 128)
FINALISTS = 3


def candidates(full: bool) -> list[Settings]:
    regs = (1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0) if full else (1e-4, 1e-3, 1e-2, 1e-1)
    margins = (0.01, 0.1, 1.0, 10.0, 100.0) if full else (0.1, 1.0, 10.0)
    grid = [{"objective": name, "reg": reg} for name in ("logdet", "pillai") for reg in regs]
    grid += [{"objective": "trace", "reg": reg} for reg in (regs if full else [1e-2])]
    grid += [
        {"objective": "margin", "reg": reg, "margin": margin}
        for reg in (regs if full else (1e-3, 1e-2))
        for margin in margins
    ]
    raw = [c for c in grid if full or (c["reg"] == 1e-3 and c.get("margin", 1) == 1)]
    return [c | {"normalize": True} for c in grid] + [c | {"normalize": False} for c in raw]


def describe(candidate: Settings) -> list[str]:
    margin = f"{candidate['margin']:g}" if "margin" in candidate else ""
    normalize = "yes" if candidate["normalize"] else "no"
    return [candidate["objective"], f"{candidate['reg']:g}", margin, normalize]


def draw(scored: list[tuple[Settings, list[float]]]) -> Figure:
    figure = Figure(figsize=(6, 4), layout="constrained")
    axes = figure.subplots()
    curves: dict[str, list[tuple[float, float]]] = {}
    for candidate, scores in scored:
        if candidate["normalize"]:
            objective, _, margin, _ = describe(candidate)
            curves.setdefault(f"{objective} {margin}", []).append((candidate["reg"], mean(scores)))
    for name, points in curves.items():
        axes.plot(*np.transpose(points), marker="o", label=name)
    axes.set(xscale="log", xlabel="reg", ylabel="mean validation accuracy, normalised rows")
    figure.legend(loc="outside right upper")
    return figure


def main() -> None:
    args = cifar_parser(__doc__).parse_args()
    cells = Cells(args)
    length = {"epochs": 10} if args.full else {"steps": 300, "probe_labels": 10_000}
    conditions = [
        {"dataset": dataset, "width": width, "validation": True, **length}
        for dataset in ("mnist", args.cifar)
        for width in WIDTHS
    ]

    def accuracies(candidate: Settings, seed: int = 0) -> list[float]:
        return [cells(c | candidate | {"seed": seed})["linear_accuracy"] for c in conditions]

    def row(names: list[str], scores: list[float]) -> list[str]:
        return names + [f"{score:.3f}" for score in scores] + [f"{mean(scores):.4f}"]

    scored = [(candidate, accuracies(candidate)) for candidate in candidates(args.full)]
    ranked = sorted(scored, key=lambda entry: -mean(entry[1]))
    header = ["objective", "reg", "margin", "normalize"]
    header += [f"{name}, d = {width}" for name in ("MNIST", "CIFAR") for width in WIDTHS] + ["mean"]
    untrained = [cells.untrained(condition)["linear_accuracy"] for condition in conditions]

    page = Page("defaults", "The search over the loss's settings", args, cells)
    page.table(
        f"Validation accuracy after {'10 epochs' if args.full else '300 steps'}, seed 0",
        header,
        [row(describe(c), scores) for c, scores in ranked]
        + [row(["untrained", "", "", ""], untrained)],
    )
    page.table(
        "The best again, with seed 1",
        header,
        [row(describe(c), accuracies(c, seed=1)) for c, _ in ranked[:FINALISTS]],
    )
    page.figure("Accuracy against reg", draw(scored))
    page.write()


if __name__ == "__main__":
    main()
