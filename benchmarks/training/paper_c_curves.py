"""Two C-shaped curves hidden among 16 columns of noise: the paper's Figure 1."""

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from benchmarks.training.cells import Cells, parser
from benchmarks.training.results import Page, spread
from benchmarks.training.tuning import DEFAULT_FCL, PAPER_FCL, Tuner
from fcl_ext._images.probes import nearest_labels
from fcl_ext.training.config import resolve

METHODS = (PAPER_FCL, DEFAULT_FCL, "SimCLR")
PAPER_ACCURACY = {PAPER_FCL: "*0.853*", "SimCLR": "*0.580*"}


@torch.no_grad()
def discriminant_plane(encoder: nn.Module, points: Tensor) -> Tensor:
    """The embeddings along the two directions that best tell the points' noisy views apart."""
    torch.manual_seed(0)
    views = [encoder(points + torch.randn_like(points)) for _ in range(2)]
    within, between = torch.ops.fcl.scatter(*views)
    _, vectors = torch.ops.fcl.generalized_eigh(between, within, 1e-6)
    return encoder(points) @ vectors[:, [-1, -2]]


def main() -> None:
    args = parser(__doc__).parse_args()
    cells = Cells(args)
    # The paper names no optimiser or length for this experiment.
    base = {"dataset": "c-curves", "lr": 1e-2, "steps": 5000 if args.full else 500}
    seeds = range(10 if args.full else 3)
    tuner = Tuner(cells, {}, score="knn_accuracy")
    tuned = {name: base | tuner.best(name, base, "c-curves") for name in METHODS}
    tuned["untrained"] = base | {"steps": 0, "epochs": 0}

    rows = []
    for name, settings in tuned.items():
        runs = [cells(settings | {"seed": seed}) for seed in seeds]
        rows.append([name, spread(runs, "knn_accuracy"), PAPER_ACCURACY.get(name, "")])
    data = cells.data(resolve(**base))
    points, labels = data.test.images, data.test.labels
    raw = nearest_labels(data.train.images, data.train.labels, points) == labels
    rows.append(["the input itself", f"{raw.float().mean():.3f}", ""])

    planes = {"the two true columns": points[:, :2]}
    for name in METHODS:
        planes[name] = discriminant_plane(cells.checkpoint(tuned[name]).encoder(), points)
    figure = Figure(figsize=(2.6 * len(planes), 2.7), layout="constrained")
    for axes, (name, plane) in zip(figure.subplots(1, len(planes)), planes.items(), strict=True):
        axes.scatter(*plane.T, c=[f"C{label}" for label in labels.tolist()], s=2)
        axes.set(title=name, xticks=[], yticks=[])

    page = Page("c_curves", "The C-shaped curves", args, cells)
    header = ["method", "accuracy", "the paper's"]
    page.table(f"Test accuracy of 5 nearest neighbours, {len(seeds)} seeds", header, rows)
    page.figure("The embeddings' discriminant planes", figure)
    page.table("Tuning: validation accuracy", tuner.HEADER, tuner.rows)
    page.write()


if __name__ == "__main__":
    main()
