"""MNIST with channels of random bits: the paper's Tables 1, A.1 and A.2, and Figure 3 (left)."""

from statistics import mean

from benchmarks.training.cells import Cells, Scores, parser
from benchmarks.training.results import Page, curves, spread
from benchmarks.training.tuning import DEFAULT_FCL, PAPER_FCL, Tuner

BITS = (0, 2, 4, 6, 8, 10)
HEADLINE = (0, 10)
METHODS = (PAPER_FCL, DEFAULT_FCL, "SimCLR", "SimSiam")

PAPER_ACCURACY = {
    PAPER_FCL: (0.979, 0.941, 0.898, 0.794, 0.631, 0.537),
    "SimCLR": (0.945, 0.910, 0.813, 0.318, 0.104, 0.103),
    "SimSiam": (0.875, 0.137, 0.109, 0.104, 0.104, 0.102),
}
PAPER_RANK = {
    PAPER_FCL: (127, 127, 127, 127, 126, 123),
    "SimCLR": (117, 120, 123, 124, 122, 120),
    "SimSiam": (54, 5, 8, 11, 13, 16),
}
PAPER_SENSITIVITY = {
    PAPER_FCL: (0, 0.09, 0.22, 0.26, 0.27),
    "SimCLR": (0, 0.41, 0.82, 0.89, 0.92),
    "SimSiam": (0, 1.14, 5.16, 7.95, 9.90),
}


def beside(ours: dict[str, list[str]], paper: dict[str, tuple[float, ...]]) -> list[list[object]]:
    rows: list[list[object]] = []
    for name, values in ours.items():
        rows.append([name, *values])
        if name in paper:
            rows.append(["*the paper's*", *(f"*{value:g}*" for value in paper[name])])
    return rows


def main() -> None:
    args = parser(__doc__).parse_args()
    cells = Cells(args)
    base = {"preset": "paper-random-bits"} | ({} if args.full else {"probe_labels": 10_000})
    epochs = 10 if args.full else 1
    tuner = Tuner(cells, {} if args.full else {"steps": 300})

    def runs(name: str, bits: int, seeds: int) -> list[Scores]:
        settings = base | {"random_bits": bits, "epochs": epochs}
        if name == "untrained":
            return [cells.untrained(settings | {"seed": seed}) for seed in range(seeds)]
        tuned_at = bits if args.full or bits == 0 else BITS[-1]
        settings |= tuner.best(name, settings | {"random_bits": tuned_at}, f"{tuned_at} bits")
        return [cells(settings | {"seed": seed}) for seed in range(seeds)]

    def seeds(bits: int) -> int:
        return 10 if args.full else 3 if bits in HEADLINE else 1

    names = (*METHODS, "untrained")
    order = sorted(BITS, key=lambda bits: bits not in HEADLINE)
    measured = {(name, b): runs(name, b, seeds(b)) for b in order for name in names}
    grid = {name: {bits: measured[name, bits] for bits in BITS} for name in names}

    def by_bits(score: str, digits: int) -> dict[str, list[str]]:
        return {name: [spread(grid[name][b], score, digits) for b in BITS] for name in names}

    page = Page("random_bits", "MNIST with random bits", args, cells)
    page.text(
        "A cell with ± is a mean and a standard deviation over "
        f"{seeds(0)} seeds; any other is seed 0 alone."
    )
    header = ["bits", *map(str, BITS)]
    accuracy = beside(by_bits("linear_accuracy", 3), PAPER_ACCURACY)
    page.table(f"Test accuracy after {epochs} epoch(s) (Table A.1, after 10)", header, accuracy)
    paper = {name: dict(zip(BITS, row, strict=True)) for name, row in PAPER_ACCURACY.items()}
    page.figure("Accuracy and effective rank against bits", curves("random bits", grid, paper))
    page.table("Rank of the features (Table A.2)", header, beside(by_bits("rank", 0), PAPER_RANK))
    variances = list(grid["untrained"][10][0]["sensitivity_ratio"])
    ratios = {
        name: [f"{mean(r['sensitivity_ratio'][v] for r in grid[name][10]):.2f}" for v in variances]
        for name in names
    }
    page.table(
        "Sensitivity to the bits over that to the image, at 10 bits, mean of the seeds (Table 1)",
        ["noise variance", *variances],
        beside(ratios, PAPER_SENSITIVITY),
    )
    page.table("Tuning: validation accuracy", tuner.HEADER, tuner.rows)
    page.write()


if __name__ == "__main__":
    main()
