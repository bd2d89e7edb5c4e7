"""Why choose this loss? What it learns and what it costs, beside SimCLR, VICReg and SIGReg."""

from statistics import mean

from benchmarks.timing import machine
from benchmarks.training import costs
from benchmarks.training.cells import Cells, Scores, Settings, cifar_parser
from benchmarks.training.results import Page, spread
from fcl_ext.training.config import resolve

# For each batch size, the steps of a trial and of a final run.
STEPS = {16: (1280, 3200), 256: (160, 300)}
SEEDS = (1, 2, 3)  # Trials have seed 0.
HIGHER_RATE = {"lr": 3e-3}
DEFAULT, TUNED = "Fisher, defaults", "Fisher, tuned"
# Each loss gets these three trials, and a fourth of their winner at the higher learning rate.
TRIALS: dict[str, list[Settings]] = {
    TUNED: [{}, {"reg": 0.001}, {"reg": 0.1}],
    "SimCLR, tuned": [{"method": "simclr", "temperature": each} for each in (0.1, 0.2, 0.4)],
    "VICReg, tuned": [{"method": "vicreg", "spread": each} for each in (4.0, 16.0, 64.0)],
    "SIGReg, tuned": [{"method": "lejepa", "spread": each} for each in (0.1, 0.4, 1.6)],
}
# The search for a better default. None costs the encoder more than the default does.
CANDIDATES: list[Settings] = [
    {"objective": "pillai", "reg": 0.1},
    {"objective": "margin"},
    {"width": 32},
    {"views": 4},
]


def flags(settings: Settings) -> str:
    chosen = [f"--{name} {value}" for name, value in settings.items() if name != "method"]
    return f"`{' '.join(chosen)}`" if chosen else "defaults"


class Condition:
    """A data set and a batch size."""

    def __init__(self, cells: Cells, title: str, dataset: str, batch: int, longer: int = 1) -> None:
        self.cells, self.title, self.batch = cells, f"{title}, batch {batch}", batch
        self.base = {"dataset": dataset, "probe_labels": 10_000}
        self.trial_steps, self.steps = (longer * steps for steps in STEPS[batch])

    def run(self, settings: Settings, steps: int, **others: object) -> Scores:
        # More views come from fewer images, so that a step costs the same.
        size = 2 * self.batch // settings.get("views", 2)
        return self.cells(self.base | settings | {"batch_size": size, "steps": steps} | others)

    def trial(self, settings: Settings) -> float:
        return self.run(settings, self.trial_steps, validation=True)["linear_accuracy"]

    def trials(self, name: str) -> list[Settings]:
        trials = TRIALS[name]
        if trials[0].get("method") == "lejepa":
            # SIGReg's statistic grows with the batch, so its weight must fall.
            trials = [each | {"spread": each["spread"] * 256 / self.batch} for each in trials]
        return [*trials, max(trials, key=self.trial) | HIGHER_RATE]

    def final(self, name: str, seed: int) -> Scores:
        if name == "untrained":
            return self.cells.untrained(self.base | {"seed": seed})
        settings = {} if name == DEFAULT else max(self.trials(name), key=self.trial)
        return self.run(settings, self.steps, seed=seed)


def search_table(conditions: list[Condition]) -> list[list[str]]:
    def row(settings: Settings) -> list[str]:
        gains = [each.trial(settings) - each.trial({}) for each in conditions]
        return [flags(settings), *(f"{gain:+.3f}" for gain in [*gains, mean(gains)])]

    return [row(settings) for settings in [*TRIALS[TUNED][1:], *CANDIDATES]]


def tuning_table(conditions: list[Condition]) -> list[list[str]]:
    def row(condition: Condition, name: str) -> list[str]:
        trials = condition.trials(name)
        best = max(trials, key=condition.trial)
        cells = [f"{flags(trial)} {condition.trial(trial):.3f}" for trial in trials]
        cells[trials.index(best)] = f"**{cells[trials.index(best)]}**"
        return [condition.title, name.partition(",")[0], *cells]

    return [row(condition, name) for condition in conditions for name in TRIALS]


def main() -> None:
    args = cifar_parser(__doc__).parse_args()
    cells, longer = Cells(args), 20 if args.full else 1
    datasets = {"CIFAR": args.cifar, "MNIST": "mnist"}
    conditions = [
        Condition(cells, *dataset, batch, longer) for dataset in datasets.items() for batch in STEPS
    ]
    methods = {DEFAULT: "fcl"} | {name: resolve(**TRIALS[name][0]).method for name in TRIALS}
    accuracies = {
        name: [spread([each.final(name, seed) for seed in SEEDS]) for each in conditions]
        for name in (*methods, "untrained")
    }
    search, tuning, cost = search_table(conditions), tuning_table(conditions), costs.costs()
    titles = [each.title for each in conditions]
    lengths = " and ".join(f"{longer * STEPS[size][1]:,} steps of {size}" for size in STEPS)

    page = Page("comparison", "The Fisher loss beside SimCLR, VICReg and SIGReg", args, cells)
    page.text(
        f"A linear probe's test accuracy after {lengths} images, as the mean and the standard "
        f"deviation of {len(SEEDS)} seeds. The last columns are the time and peak memory of the "
        f"loss alone, forward and backward at width {costs.WIDTH}, on {machine()}."
    )
    page.table(
        "What each loss learns and costs",
        ["loss", *titles, *(f"batch {batch:,}" for batch in costs.BATCHES)],
        [
            [name, *row, *cost.get(methods.get(name, ""), [""] * len(costs.BATCHES))]
            for name, row in accuracies.items()
        ],
    )
    page.table(
        "The search for a better default: gains in validation accuracy, in one seed",
        ["flags", *titles, "mean"],
        search,
    )
    page.table(
        "Tuning: validation accuracy, in one seed",
        ["data", "loss", *(f"trial {number}" for number in range(1, 5))],
        tuning,
    )
    page.write()


if __name__ == "__main__":
    main()
