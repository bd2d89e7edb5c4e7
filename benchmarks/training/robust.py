"""What shortcuts cost, and how much of it --robust wins back, with the Fisher loss and SimCLR."""

import argparse
from dataclasses import dataclass
from statistics import mean

from matplotlib.figure import Figure

from benchmarks.training.cells import Cells, Scores, Settings, cifar_parser
from benchmarks.training.results import Page, spread
from benchmarks.training.tuning import DEFAULT_FCL, Tuner

BITS = (0, 2, 4, 6, 8, 10, 16)
METHODS = (DEFAULT_FCL, "SimCLR")
CLEAN = "clean"
# The Fisher paper's Table A.1, after ten epochs.
PAPER_FCL = {0: 0.979, 2: 0.941, 4: 0.898, 6: 0.794, 8: 0.631, 10: 0.537}

Grid = dict[tuple[str, bool], dict[str, list[Scores]]]


@dataclass(frozen=True)
class Study:
    """``cases`` add shortcuts to ``base``. With ``tuned_as``, that one's trials serve them all."""

    title: str
    base: Settings
    cases: dict[str, Settings]
    trial: Settings
    seeds: int
    tuned_as: str | None = None

    def settings(self, tuner: Tuner, name: str, robust: bool, case: str) -> Settings:
        # A robust run is told nothing of the shortcut, so it keeps the clean data's setting.
        tuned = CLEAN if robust or case == CLEAN else self.tuned_as or case
        tuner.shorter = self.trial
        best = tuner.best(name, self.base | self.cases[tuned], f"{self.title}, {tuned}")
        return self.base | self.cases[case] | best | {"robust": robust}


def studies(args: argparse.Namespace) -> list[Study]:
    bits = {f"{count} bits" if count else CLEAN: {"random_bits": count} for count in BITS}
    added = {CLEAN: {}, "10 bits": {"random_bits": 10}, "digit channel": {"digit_channel": True}}
    drawn = {CLEAN: {"digits": 0}, "16 digits": {"digits": 16}}
    mnist, cifar = {"preset": "paper-random-bits"}, {"dataset": args.cifar}
    flowers = {"preset": "paper-flowers"}
    if args.full:
        return [
            Study("MNIST", mnist, bits, {}, 5),
            Study(
                "CIFAR-10", cifar | {"encoder": "resnet18", "epochs": 200}, added, {"epochs": 20}, 5
            ),
            Study("Flowers", flowers, drawn, {}, 5),
        ]
    return [
        Study(
            "MNIST",
            mnist | {"epochs": 2, "probe_labels": 10_000},
            bits,
            {"steps": 300},
            1,
            "10 bits",
        ),
        Study("CIFAR-10", cifar | {"steps": 1000}, added, {"steps": 75}, 1),
        Study("Flowers", flowers | {"image_size": 32}, drawn, {"epochs": 3}, 3),
    ]


def measured(study: Study, cells: Cells, tuner: Tuner) -> Grid:
    def runs(settings: Settings) -> list[Scores]:
        return [cells(settings | {"seed": seed}) for seed in range(study.seeds)]

    grid = {
        (name, robust): {c: runs(study.settings(tuner, name, robust, c)) for c in study.cases}
        for name in METHODS
        for robust in (False, True)
    }
    untrained = study.base | {"epochs": 0, "steps": 0}
    grid["untrained", False] = {c: runs(untrained | added) for c, added in study.cases.items()}
    return grid


def label(name: str, robust: bool) -> str:
    return f"{name}, --robust" if robust else name


def accuracy(runs: list[Scores]) -> float:
    return mean(run["linear_accuracy"] for run in runs)


def costs(study: Study, grid: Grid) -> list[list[str]]:
    rows = []
    for case in study.cases.keys() & {"10 bits", "digit channel", "16 digits"}:
        for name in METHODS:
            plain, robust = grid[name, False], grid[name, True]
            cost = accuracy(plain[CLEAN]) - accuracy(plain[case])
            left = accuracy(robust[CLEAN]) - accuracy(robust[case])
            rows.append([study.title, case, name, f"{cost:.3f}", f"{left:.3f}"])
    return sorted(rows)


def findings(study: Study, grid: Grid) -> list[list[object]]:
    rows: list[list[object]] = []
    for case, runs in grid[DEFAULT_FCL, True].items():
        stages = runs[0]["shortcuts"]
        counts = [
            ", ".join(str(len(stage[kind])) for stage in stages)
            for kind in ("invariant_ratios", "stamp_ratios", "hidden_channels")
        ]
        rows.append([study.title, case, *counts])
    return rows


def bits_figure(grid: Grid) -> Figure:
    figure = Figure(figsize=(7.5, 3.8), layout="constrained")
    axes = figure.subplots()
    for (name, robust), cases in grid.items():
        colour = f"C{METHODS.index(name)}" if name in METHODS else "grey"
        style = {"color": colour, "marker": "s" if name == DEFAULT_FCL else "."}
        style |= {"linestyle": "-"} if robust else {"linestyle": "--", "markerfacecolor": "white"}
        axes.plot(
            BITS, [accuracy(runs) for runs in cases.values()], label=label(name, robust), **style
        )
    axes.plot(PAPER_FCL.keys(), PAPER_FCL.values(), "kx:", label="FCL in its paper")
    axes.set(xlabel="random bits added to MNIST", ylabel="linear probe accuracy")
    axes.set(xticks=BITS, ylim=(0, 1.02))
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    return figure


def main() -> None:
    args = cifar_parser(__doc__).parse_args()
    cells = Cells(args)
    tuner = Tuner(cells, {})
    page = Page("robust", "Training past shortcuts", args, cells)
    page.text("A cell with ± is a mean and a standard deviation over seeds.")
    grids = [(study, measured(study, cells, tuner)) for study in studies(args)]
    for study, grid in grids:
        rows = [[label(*key), *map(spread, cases.values())] for key, cases in grid.items()]
        if study.title == "MNIST":
            paper = (f"*{PAPER_FCL[bits]}*" if bits in PAPER_FCL else "" for bits in BITS)
            rows.append(["*FCL in its paper*", *paper])
        page.table(f"{study.title}: linear probe, {study.seeds} seed(s)", ["", *study.cases], rows)
    page.figure("Accuracy against random bits", bits_figure(grids[0][1]))
    header = ["data", "shortcut", "method", "plain", "--robust"]
    page.table("The accuracy lost", header, [row for pair in grids for row in costs(*pair)])
    page.text(
        "Each kind of run is compared with its own score on clean data, which leaves out what "
        "--robust gains on any data."
    )
    rows = [
        [study.title, list(study.cases)[-1], label(*key)]
        + [
            spread(list(cases.values())[-1], score)
            for score in ("knn_accuracy", "few_label_accuracy")
        ]
        for study, grid in grids
        for key, cases in grid.items()
    ]
    page.table("Other probes", ["data", "shortcut", "", "5 neighbours", "10 labels a class"], rows)
    header = ["data", "shortcut", "invariants", "stamp patterns", "channels"]
    page.table(
        "Erased in each stage, in FCL's seed 0",
        header,
        [row for pair in grids for row in findings(*pair)],
    )
    page.table("Tuning: validation accuracy", tuner.HEADER, tuner.rows)
    page.write()


if __name__ == "__main__":
    main()
