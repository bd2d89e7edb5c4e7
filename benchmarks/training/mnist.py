"""What ``fcl train --dataset mnist`` reaches with no tuning."""

from benchmarks.training.cells import Cells, Scores, parser
from benchmarks.training.results import Page
from fcl_ext.training.figures import spectrum_figure

SCORES = {
    "linear_accuracy": "linear probe",
    "knn_accuracy": "5 neighbours",
    "few_label_accuracy": "10 labels a class",
}


def row(scores: Scores) -> list[str]:
    return [f"{scores[name]:.4f}" for name in SCORES] + [f"{scores['effective_rank']:.0f}"]


def main() -> None:
    args = parser(__doc__).parse_args()
    cells = Cells(args)
    base = {"dataset": "mnist"}
    header = [*SCORES.values(), "effective rank"]
    untrained = ["untrained", *row(cells.untrained(base))]

    page = Page("mnist", "MNIST and the digits, untuned", args, cells)
    page.text("Test accuracy of seed 0, with the probes fitted on all training labels.")
    runs = {f"`--epochs {count}`": cells(base | {"epochs": count}) for count in (1, 10)}
    runs["`--epochs 10 --objective margin`"] = cells(base | {"epochs": 10, "objective": "margin"})
    rows = [[name, *row(scores)] for name, scores in runs.items()]
    page.table("MNIST with the Fisher loss", ["flags", *header], [*rows, untrained])
    page.figure("The spectrum over 10 epochs", spectrum_figure(runs["`--epochs 10`"]["history"]))
    rows = [["trained", *row(cells({}))], ["untrained", *row(cells.untrained({}))]]
    page.table("The digits, with no flags", ["encoder", *header], rows)
    page.write()


if __name__ == "__main__":
    main()
