"""Pairs of views to time and test on. Trained ones are far worse conditioned than random ones."""

from collections.abc import Callable

import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

from fcl_ext import reference

BATCH = 128

Step = Callable[[], tuple[Tensor, ...]]


def step_of(loss: Callable[..., Tensor], views: Tensor, **options: object) -> Step:
    """The loss's forward and backward on these views."""
    leaves = [view.clone().requires_grad_() for view in views]

    def step() -> tuple[Tensor, ...]:
        value = loss(*leaves, **options)
        return torch.autograd.grad(value.sum() if value.dim() else value, leaves)

    return step


def random_views(*shape: int) -> Tensor:
    """``[2, *shape]``: a sample and a noisy copy."""
    generator = torch.Generator().manual_seed(0)
    sample, noise = torch.randn(2, *shape, generator=generator)
    return torch.stack([sample, sample + 0.5 * noise])


def trained_views(*shape: int, steps: int = 300, objective: str = "margin") -> Tensor:
    """``[2, *shape]`` from a network that was trained on scikit-learn's digits with the loss."""
    images = torch.tensor(load_digits().data, dtype=torch.float32) / 16

    def embed(*batch: int) -> Tensor:
        rows = torch.rand(*batch[:-1], len(images)).argsort()[..., : batch[-1]]
        pixels = images[rows].expand(2, *batch, -1)
        views = nn.functional.dropout(pixels, 0.05) + 0.05 * torch.randn(pixels.shape)
        return network(views.flatten(0, -2)).view(2, *batch, -1)

    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        network = nn.Sequential(
            nn.Linear(64, 256), nn.BatchNorm1d(256), nn.ReLU(), nn.Linear(256, shape[-1])
        )
        optimiser = torch.optim.Adam(network.parameters(), 3e-3)
        for _ in range(steps):
            optimiser.zero_grad()
            reference.fisher_loss(*embed(BATCH), objective=objective).backward()
            optimiser.step()
        return embed(*shape[:-1]).detach()
