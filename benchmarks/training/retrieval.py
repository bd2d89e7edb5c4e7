"""Retrieval across modalities: does the left half of an MNIST digit find its own right half?"""

import argparse
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean, stdev

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from benchmarks.timing import markdown_table, write
from fcl_ext import FisherLoss
from fcl_ext._images.data import load
from fcl_ext._images.settings import DATA_ROOT
from fcl_ext.training.config import resolve

STEPS, BATCH, HIDDEN, WIDTH, CANDIDATES = 600, 256, 256, 32, 1000
SEEDS = (1, 2, 3)  # Trials have seed 0.

Loss = Callable[[Tensor, Tensor], Tensor]


def clip_loss(left: Tensor, right: Tensor, temperature: float) -> Tensor:
    logits, own = normalize(left) @ normalize(right).T / temperature, torch.arange(len(left))
    return (cross_entropy(logits, own) + cross_entropy(logits.T, own)) / 2


TRIALS: dict[str, dict[str, Loss]] = {
    "Fisher": {f"reg {each}": FisherLoss(each) for each in (0.001, 0.01, 0.1)},
    "CLIP": {f"temperature {t}": partial(clip_loss, temperature=t) for t in (0.02, 0.05, 0.15)},
}


def recall(loss: Loss | None, train: Tensor, scored: Tensor, seed: int) -> float:
    """The share of left halves whose nearest right half, by cosine, is their own."""
    torch.manual_seed(seed)
    hidden = [[nn.Linear(28 * 14, HIDDEN), nn.BatchNorm1d(HIDDEN), nn.ReLU()] for _ in range(2)]
    towers = nn.ModuleList(nn.Sequential(*layers, nn.Linear(HIDDEN, WIDTH)) for layers in hidden)

    def embed(images: Tensor) -> list[Tensor]:
        halves = (images / 255).chunk(2, -1)
        return [tower(half.flatten(1)) for tower, half in zip(towers, halves, strict=True)]

    optimiser = torch.optim.Adam(towers.parameters(), 3e-3)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, STEPS)
    for rows in torch.randint(len(train), (STEPS if loss else 0, BATCH)):
        optimiser.zero_grad()
        loss(*embed(train[rows])).backward()
        optimiser.step()
        schedule.step()
    towers.eval().requires_grad_(False)
    left, right = (normalize(z).view(-1, CANDIDATES, WIDTH) for z in embed(scored))
    return ((left @ right.mT).argmax(-1) == torch.arange(CANDIDATES)).float().mean().item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA_ROOT, help="where MNIST lies or goes")
    data = load(resolve(dataset="mnist"), parser.parse_args().data)
    train, held_out = data.train.images.split(50_000)

    def tested(loss: Loss | None) -> str:
        scores = [recall(loss, train, data.test.images, seed) for seed in SEEDS]
        return f"{mean(scores):.3f} ± {stdev(scores):.3f}"

    rows = []
    for name, trials in TRIALS.items():
        best = max(trials, key=lambda trial: recall(trials[trial], train, held_out, 0))
        rows.append([name, best, tested(trials[best])])
    write(
        "retrieval",
        "Retrieval across modalities",
        "The left and the right half of MNIST's digits each go through a network of two layers, "
        f"to {WIDTH} columns, for {STEPS} steps of {BATCH}. Each loss gets three trials on "
        "held-out training images. Recall is the share of test images whose left half finds its "
        f"own right half first among {CANDIDATES:,}, by cosine, over {len(SEEDS)} seeds.",
        markdown_table(["loss", "best trial", "recall"], [*rows, ["untrained", "", tested(None)]]),
    )


if __name__ == "__main__":
    main()
