"""What does each recipe learn from real data, beside its peer and the linear method?"""

import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from statistics import mean, stdev

import torch
from recipes import deep_cca, deep_lda, deep_tica
from recipes.sliced_average_variance import covariance, save_directions
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier
from torch import Tensor, nn
from torch.nn.functional import normalize
from torchvision.datasets import MNIST

from benchmarks.loss.recipe_data import (
    LOSSES,
    data_folder,
    digit_features,
    distances,
    standardised,
    states,
    write_page,
)
from benchmarks.timing import markdown_table
from fcl_ext import FisherLoss

STEPS, BATCH, SEEDS = 200, 250, 3
Loss = Callable[..., Tensor]
Row = list[str]


def trained(inputs: Sequence[Tensor], widths: Sequence[int], loss: Loss, seed: int) -> list[Tensor]:
    """Each input's outputs ``[*, n, width]``, from a network trained on the first half of n."""
    torch.manual_seed(seed)
    networks = nn.ModuleList(
        nn.Sequential(nn.Linear(x.shape[-1], 64), nn.ReLU(), nn.Linear(64, width))
        for x, width in zip(inputs, widths, strict=True)
    )
    optimizer = torch.optim.Adam(networks.parameters(), 3e-3)
    for _ in range(STEPS):
        rows = torch.randperm(inputs[0].shape[-2] // 2)[:BATCH]
        optimizer.zero_grad()
        loss(*(net(x[..., rows, :]) for net, x in zip(networks, inputs, strict=True))).backward()
        optimizer.step()
    return [net(x).detach() for net, x in zip(networks, inputs, strict=True)]


def halves(x: Tensor) -> tuple[Tensor, ...]:
    return x.tensor_split([x.shape[-2] // 2], -2)


def compared(
    inputs: list[Tensor], widths: list[int], score: Callable[..., float], *losses: Loss
) -> Row:
    """The score of the inputs themselves, then of the outputs under each loss."""
    cells = [f"{score(*inputs):.3f}"]
    for loss in losses:
        scores = [score(*trained(inputs, widths, loss, seed)) for seed in range(SEEDS)]
        cells.append(f"{mean(scores):.3f} ± {stdev(scores):.3f}")
    return cells


def digit_rows(folder: Path) -> Iterator[Row]:
    features, labels = digit_features(folder)
    features = {name: standardised(x, halves(x)[0]) for name, x in features.items()}

    def correlation(*z: Tensor) -> float:
        return deep_cca.held_out_correlation(*map(list, zip(*map(halves, z), strict=True)), top=6)

    def accuracy(z: Tensor) -> float:
        known, queries = halves(normalize(z))
        return KNeighborsClassifier().fit(known, labels[:1000]).score(queries, labels[1000:])

    def noisy_views(rate: Loss) -> Loss:
        return lambda z: (
            normalize(z, dim=-1).var(0).sum(1).mean() - 0.1 * rate(normalize(z, dim=-1))
        )

    measure = "mean correlation of 6 shared directions"
    pair, six = [features["fou"], features["kar"]], list(features.values())
    found = compared(pair, [6, 12], correlation, *LOSSES["Deep CCA"])
    yield ["Deep CCA", "two feature sets, to 6 and 12 columns", measure, *found]
    *found, fisher = compared(
        six, [6] * 6, correlation, *LOSSES["Several modalities"], FisherLoss()
    )
    yield ["Several modalities", "all six feature sets, to 6 columns", measure, *found]
    yield ["`FisherLoss()`", "the same, as six views", measure, found[0], "", fisher]
    # Eight noisy copies of each digit are its views. The first copy, which is scored, is clean.
    noise = torch.randn(8, 2000, 240, generator=torch.Generator().manual_seed(0))
    views = features["pix"] + noise * (torch.arange(8) > 0)[:, None, None]
    losses = map(noisy_views, LOSSES["Coding rate"])
    found = compared([views], [16], lambda z: accuracy(z[0]), *losses)
    yield ["Coding rate", "240 pixels, to 16 columns", "accuracy of 5 neighbours", *found]


def molecule_rows(folder: Path) -> Iterator[Row]:
    frames = distances(folder)
    frames = standardised(frames, halves(frames)[0])

    def separation(z: Tensor) -> float:
        known, held = halves(z)
        known = known.flatten(0, 1)
        scores = held.double() @ deep_lda.lda_directions(known, states(known), top=1)[:, 0]
        return (scores.mean(1).diff().abs() / scores.var(1).mean().sqrt()).item()

    def autocorrelation(z: Tensor) -> float:
        known, held = (part.flatten(1, 2) for part in halves(z))
        values, vectors = deep_tica.tica(*known)
        # The loss squares them, so it also rewards a vibration that reverses within one lag.
        strongest = held.double() @ vectors[:, values.abs().topk(3).indices]
        return mean(strongest[..., i].corrcoef()[0, 1].abs().item() for i in range(3))

    losses = [lambda z, loss=loss: loss(z.flatten(0, 1)) for loss in LOSSES["Deep LDA"]]
    found = compared([frames], [4], separation, *losses)
    yield [
        "Deep LDA",
        "45 distances, to 4 columns",
        "gap between the states, in deviations",
        *found,
    ]
    pairs = torch.stack([frames[:, :-1], frames[:, 1:]])
    losses = [lambda z, loss=loss: loss(*z.flatten(1, 2)) for loss in LOSSES["Deep TICA"]]
    found = compared([pairs], [3], autocorrelation, *losses)
    yield [
        "Deep TICA",
        "45 distances, to 3 columns",
        "mean magnitude of 3 autocorrelations",
        *found,
    ]


def save_rows(folder: Path) -> Iterator[Row]:
    train, test = MNIST(folder), MNIST(folder, train=False)
    known, held = (part.data.flatten(1) / 255 for part in (train, test))
    axes = torch.linalg.eigh(covariance(known)).eigenvectors.flip(1)[:, :50]
    known, held = ((x - known.mean(0)) @ axes for x in (known, held))
    torch.manual_seed(0)
    flipped = [x * torch.randn(len(x), 1).sign() for x in (known, held)]
    for name, (x, queries) in ("As it is", (known, held)), ("Each image times ±1", flipped):
        within, between = torch.ops.fcl.class_scatter(x, train.targets)
        directions = [
            torch.eye(50, 9),
            torch.ops.fcl.generalized_eigh(between, within)[1][:, -9:],
            save_directions(x, train.targets, top=9).float(),
        ]
        models = [QuadraticDiscriminantAnalysis().fit(x @ w, train.targets) for w in directions]
        scores = (
            m.score(queries @ w, test.targets) for m, w in zip(models, directions, strict=True)
        )
        yield [name, *(f"{score:.3f}" for score in scores)]


def main() -> None:
    warnings.filterwarnings("ignore", module="mlcolvar")
    folder = data_folder(__doc__)
    header = ["Recipe", "Data", "Held-out score", "No network", "Peer's loss", "Recipe's loss"]
    write_page(
        "What the recipes learn",
        f"Each network has 64 hidden units and takes {STEPS} steps of Adam on batches of {BATCH} "
        "from the first half of the data. The second half is scored. Peer and recipe start from "
        f"the same weights and see the same batches. Cells are the mean ± deviation of {SEEDS} "
        "seeds, and nothing was tuned. The digits are UCI's Multiple Features (Duin and van "
        "Breukelen). The distances are from Bonati's simulations of alanine dipeptide in two "
        "states, and the lag is one frame.",
        markdown_table(header, [*digit_rows(folder), *molecule_rows(folder)]),
        "## Sliced average variance",
        "Test accuracy of quadratic discriminant analysis on 9 directions, chosen among the 50 "
        "principal components of MNIST (LeCun, Cortes and Burges). Giving each centred image a "
        "random sign makes all classes' means equal, so that they differ in spread alone.",
        markdown_table(["MNIST", "PCA", "LDA", "SAVE"], save_rows(folder)),
    )


if __name__ == "__main__":
    main()
