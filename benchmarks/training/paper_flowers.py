"""MNIST digits drawn over flowers: the paper's Figures 3 (right) and 4."""

from benchmarks.training.cells import Cells, Settings, parser
from benchmarks.training.results import Page, curves, spread
from benchmarks.training.tuning import DEFAULT_FCL, PAPER_FCL, Tuner
from fcl_ext.training.evaluation import evaluate
from fcl_ext.training.figures import saliency_figure

DIGITS = (0, 1, 4, 9, 16)
PICTURED = 4
METHODS = (PAPER_FCL, DEFAULT_FCL, "SimCLR", "SimSiam")
# The two ends, which the paper's text gives in figures.
PAPER_ACCURACY = {
    PAPER_FCL: {0: 0.507, 16: 0.453},
    "SimCLR": {0: 0.469, 16: 0.414},
    "SimSiam": {0: 0.394, 16: 0.325},
}


def main() -> None:
    args = parser(__doc__).parse_args()
    cells = Cells(args)
    base = {"preset": "paper-flowers"} | ({} if args.full else {"image_size": 32, "epochs": 10})
    seeds = range(10 if args.full else 1)
    tuner = Tuner(cells, {} if args.full else {"epochs": 3})

    def settings(name: str, digits: int) -> Settings:
        if name == "untrained":
            return base | {"digits": digits, "epochs": 0}
        tuned_at = digits if args.full else PICTURED
        best = tuner.best(name, base | {"digits": tuned_at}, f"{tuned_at} digits")
        return base | best | {"digits": digits}

    names = (*METHODS, "untrained")
    measured = {
        (name, digits): [cells(settings(name, digits) | {"seed": seed}) for seed in seeds]
        for digits in DIGITS
        for name in names
    }
    grid = {name: {digits: measured[name, digits] for digits in DIGITS} for name in names}
    rows = []
    for name in names:
        rows.append([name, *map(spread, grid[name].values())])
        if paper := PAPER_ACCURACY.get(name):
            rows.append(["*the paper's*", *(f"*{paper[d]}*" if d in paper else "" for d in DIGITS)])

    models = {}
    for name in METHODS:
        trained = cells.checkpoint(settings(name, PICTURED))
        encoder, data = trained.encoder(), cells.data(trained.config)
        models[name] = (encoder, evaluate(encoder, data, trained.config, cells.device).probe)

    page = Page("flowers", "Digits on flowers", args, cells)
    page.table(f"Test accuracy, {len(seeds)} seed(s)", ["digits", *map(str, DIGITS)], rows)
    page.figure(
        "Accuracy and effective rank against digits", curves("digits", grid, PAPER_ACCURACY)
    )
    maps = args.out / f"{page.stem}_saliency.png"
    saliency_figure(models, data, cells.device).savefig(maps, dpi=90)
    page.text(
        f"The script also draws the saliency maps with {PICTURED} digits (Figure 4), as "
        f"`{maps.name}`. That picture shows the photographs, so the repository does not hold it."
    )
    page.table("Tuning: validation accuracy", tuner.HEADER, tuner.rows)
    page.write()


if __name__ == "__main__":
    main()
