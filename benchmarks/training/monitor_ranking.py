"""How well do FisherMonitor's scores rank runs by the accuracy of a linear probe?"""

from collections.abc import Callable, Iterator, Sequence

from scipy.stats import spearmanr

from benchmarks.training.cells import Cells, Scores, Settings, cifar_parser
from benchmarks.training.results import Page
from fcl_ext.training.config import resolve
from fcl_ext.training.evaluation import monitored

ALIKE, VIEWS, SHORTCUTS = "same data and views", "other views", "shortcuts"

# Each is signed so that more should be better.
SCORES: dict[str, Callable[[Scores], float]] = {
    "LiDAR": lambda scores: scores["lidar"],
    "RankMe": lambda scores: scores["rankme"],
    "−loss": lambda scores: -scores["loss"],
}


def runs(steps: int, colour: bool) -> Iterator[tuple[str, Settings]]:
    yield ALIKE, {}
    yield ALIKE, {"epochs": 0, "steps": 0}
    yield ALIKE, {"steps": steps // 10}
    yield ALIKE, {"objective": "margin"}
    yield ALIKE, {"objective": "margin", "margin": 0.1}
    yield ALIKE, {"width": 4}
    for method in "simclr", "vicreg", "byol", "simsiam":
        yield ALIKE, {"method": method}
    yield VIEWS, {"augment": "crop"} if colour else {"min_crop": 0.1}
    yield VIEWS, {"augment": "crop", "min_crop": 0.7}
    yield VIEWS, {"augment": "crop", "min_crop": 0.95}
    yield SHORTCUTS, {"random_bits": 2}
    yield SHORTCUTS, {"random_bits": 6}
    yield SHORTCUTS, {"digit_channel": True} if colour else {"random_bits": 12}


def measured(cells: Cells, base: Settings, changes: Settings) -> Scores:
    """The run's scores, and the monitor's again on the views that ``base`` trains with."""
    settings = base | changes
    scores = cells(settings)
    encoder = cells.checkpoint(settings).encoder().to(cells.device).eval()
    test = cells.data(resolve(**settings)).test
    return scores | {"common": monitored(encoder, test, resolve(**base), cells.device)}


def correlations(results: Sequence[Scores], views: str) -> list[str]:
    accuracies = [each["linear_accuracy"] for each in results]
    columns = ([score(each[views]) for each in results] for score in SCORES.values())
    return [f"{spearmanr(column, accuracies).statistic:.2f}" for column in columns]


def write_tables(page: Page, title: str, found: list[tuple[str, Settings, Scores]]) -> None:
    def among(*groups: str) -> list[Scores]:
        return [scores for group, _, scores in found if group in groups]

    sets = [
        ("The same data and views", among(ALIKE), "monitor"),
        ("Also other views, each run scored on its own", among(ALIKE, VIEWS), "monitor"),
        ("Also other views, all runs scored on the same", among(ALIKE, VIEWS), "common"),
        ("The same views, also with shortcuts", among(ALIKE, SHORTCUTS), "monitor"),
        ("All, each scored on its own views", among(ALIKE, VIEWS, SHORTCUTS), "monitor"),
    ]
    rows = [[name, len(part), *correlations(part, views)] for name, part, views in sets]
    page.table(f"{title}: rank correlation with accuracy", ["runs", "count", *SCORES], rows)
    rows = [
        [
            group,
            ", ".join(f"`{name}={value}`" for name, value in changes.items()) or "none",
            f"{scores['linear_accuracy']:.3f}",
            *(f"{scores['monitor'][name]:.1f}" for name in ("lidar", "chance_lidar", "rankme")),
            *(f"{scores['monitor'][name]:.2f}" for name in ("loss", "chance_loss")),
        ]
        for group, changes, scores in found
    ]
    header = ["group", "changes", "linear probe", "LiDAR", "by chance", "RankMe", "loss"]
    page.table(f"{title}: the runs", [*header, "by chance"], rows)


def main() -> None:
    args = cifar_parser(__doc__).parse_args()
    cells, steps = Cells(args), 10_000 if args.full else 300
    page = Page("monitor_ranking", "Ranking runs without labels", args, cells)
    page.text(
        f"Each run takes {steps} steps with seed 0, unless its changes say otherwise, and its "
        "probe gets 10,000 labels. The scores are those that `fcl evaluate` records, of the "
        "encoder's features for two views of up to 2,048 test images. The correlation is "
        "Spearman's."
    )
    for title, dataset in ("MNIST", "mnist"), ("CIFAR-10", args.cifar):
        base = {"dataset": dataset, "steps": steps, "probe_labels": 10_000}
        found = [
            (group, changes, measured(cells, base, changes))
            for group, changes in runs(steps, colour=dataset != "mnist")
        ]
        write_tables(page, title, found)
    page.write()


if __name__ == "__main__":
    main()
