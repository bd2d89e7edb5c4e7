"""Which ``reg`` suits a wide projector? Scores are accuracies on held-out training images."""

from benchmarks.training.cells import Cells, Settings, parser
from benchmarks.training.mnist import SCORES
from benchmarks.training.results import Page, spread
from fcl_ext.training.config import Config

WIDE = (512, 2048)
REGS = (0.001, Config.reg, 0.1)


def main() -> None:
    args = parser(__doc__).parse_args()
    cells = Cells(args)
    length = {"epochs": 10} if args.full else {"steps": 300, "probe_labels": 10_000}
    base, seeds = {"dataset": "mnist", "validation": True, **length}, range(5 if args.full else 2)

    def row(settings: Settings) -> list[str]:
        runs = [cells(base | settings | {"seed": seed}) for seed in seeds]
        return [*(spread(runs, name) for name in SCORES), spread(runs, "effective_rank", 0)]

    grid = [(Config.width, Config.reg), *((width, reg) for width in WIDE for reg in REGS)]
    rows = [[width, f"{reg:g}", *row({"width": width, "reg": reg})] for width, reg in grid]
    page = Page("widths", "Wide projectors", args, cells)
    page.text(f"The mean and standard deviation of {len(seeds)} seeds, with two views.")
    page.table(
        f"MNIST after {'10 epochs' if args.full else '300 steps, with 10,000 labels'}",
        ["width", "reg", *SCORES.values(), "effective rank"],
        [*rows, ["untrained", "", *row({"epochs": 0, "steps": 0})]],
    )
    page.write()


if __name__ == "__main__":
    main()
