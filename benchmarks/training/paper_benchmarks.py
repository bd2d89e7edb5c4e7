"""Linear evaluation, transfer and rank of all methods: the paper's Tables 2, 3 and A.8."""

from matplotlib.figure import Figure

from benchmarks.training.cells import Cells, Settings, parser
from benchmarks.training.results import Page
from benchmarks.training.tuning import PAPER_FCL, TRIALS, Tuner

DATASETS = ("stl10", "cifar10", "cifar100", "tiny-imagenet")
# Table 3 heads its second column CIFAR100 → CIFAR100, which is taken for a misprint.
TRANSFERS = (
    ("cifar100", "cifar10"),
    ("cifar10", "cifar100"),
    ("tiny-imagenet", "stl10"),
    ("tiny-imagenet", "cifar10"),
    ("tiny-imagenet", "cifar100"),
)
PAPER_LINEAR = {
    PAPER_FCL: (0.925, 0.919, 0.638, 0.558),
    "SimCLR": (0.877, 0.906, 0.625, 0.450),
    "SimSiam": (0.889, 0.907, 0.625, 0.502),
    "BYOL": (0.881, 0.858, 0.607, 0.520),
    "MoCo": (0.904, 0.879, 0.604, 0.410),
    "DirectCLR": (0.865, 0.901, 0.608, 0.480),
    "VICReg": (0.898, 0.906, 0.627, 0.510),
    "Barlow Twins": (0.884, 0.892, 0.635, 0.492),
    "W-MSE": (0.907, 0.915, 0.637, 0.502),
}
PAPER_TRANSFER = {
    PAPER_FCL: (0.756, 0.465, 0.833, 0.816, 0.580),
    "SimCLR": (0.755, 0.459, 0.755, 0.783, 0.543),
    "SimSiam": (0.721, 0.402, 0.673, 0.750, 0.480),
    "BYOL": (0.751, 0.416, 0.694, 0.799, 0.565),
    "MoCo": (0.754, 0.436, 0.720, 0.665, 0.395),
    "DirectCLR": (0.751, 0.423, 0.714, 0.763, 0.499),
}
PAPER_RANK = {
    PAPER_FCL: (278, 463, 430),
    "SimCLR": (150, 381, 343),
    "SimSiam": (205, 279, 278),
    "BYOL": (190, 401, 401),
    "MoCo": (358, 407, 414),
    "DirectCLR": (232, 229, 253),
}


def paper_figure(table: dict[str, tuple[float, ...]], name: str, column: int) -> str:
    row = table.get(name, ())
    return f" (*{row[column]}*)" if column < len(row) else ""


def main() -> None:
    flags = parser(__doc__)
    args = flags.parse_args()
    if not args.full:
        flags.error("give --full; benchmarks.training.comparison is the comparison for a CPU")
    cells = Cells(args)
    bases = {name: {"preset": "paper-benchmark", "dataset": name} for name in DATASETS}
    bases["tiny-imagenet"]["encoder"] = "resnet50"
    tuner = Tuner(cells, {"epochs": 50})

    def settings(name: str, dataset: str) -> Settings:
        base = bases[dataset]
        if name == "untrained":
            return base | {"epochs": 0, "steps": 0}
        return base | tuner.best(name, base, dataset)

    names = (*TRIALS, "untrained")
    scores = {(name, d): cells(settings(name, d)) for d in bases for name in names}

    def by_dataset(score: str, form: str, paper: dict[str, tuple[float, ...]]) -> list[list[str]]:
        def cell(name: str, d: str) -> str:
            return form.format(scores[name, d][score]) + paper_figure(
                paper, name, DATASETS.index(d)
            )

        return [[name, *(cell(name, d) for d in bases)] for name in names]

    def transferred(name: str, source: str, target: str) -> str:
        accuracy = cells.transfer(settings(name, source), target)["linear_accuracy"]
        column = TRANSFERS.index((source, target))
        return f"{accuracy:.3f}{paper_figure(PAPER_TRANSFER, name, column)}"

    figure = Figure(figsize=(3 + 2.5 * len(bases), 3.6), layout="constrained")
    panels = figure.subplots(1, len(bases), sharey=True, squeeze=False)[0]
    for axes, dataset in zip(panels, bases, strict=True):
        axes.plot(
            [scores[name, dataset]["linear_accuracy"] for name in names[::-1]], names[::-1], "o"
        )
        axes.set(title=dataset, xlabel="linear accuracy")
        axes.grid(axis="y")

    page = Page("linear_and_transfer", "Linear evaluation and transfer", args, cells)
    page.text("Seed 0. In brackets: the paper's figure, for a ResNet after 600 epochs.")
    header = ["method", *bases]
    accuracy = by_dataset("linear_accuracy", "{:.3f}", PAPER_LINEAR)
    page.table("Test accuracy (Table 2)", header, accuracy)
    page.figure("Accuracy by method", figure)
    page.table(
        "Test accuracy after transfer (Table 3)",
        ["method", *(f"{source} → {target}" for source, target in TRANSFERS)],
        [[name, *(transferred(name, *pair) for pair in TRANSFERS)] for name in names],
    )
    ranks = by_dataset("rank", "{}", PAPER_RANK)
    page.table("Rank of the features (Table A.8, of 512)", header, ranks)
    page.table("Effective rank", header, by_dataset("effective_rank", "{:.0f}", {}))
    page.table("Tuning: validation accuracy", tuner.HEADER, tuner.rows)
    page.write()


if __name__ == "__main__":
    main()
