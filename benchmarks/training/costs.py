"""Each loss's own time and memory on two views of 128 columns, as the batch grows."""

from collections.abc import Callable

import torch
from lightly.loss import VICRegLoss
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from benchmarks.floors import ceilings
from benchmarks.loss.embeddings import Step, random_views, step_of
from benchmarks.memory import peak_megabytes, unpooled
from benchmarks.timing import milliseconds, time_in_turn
from fcl_ext import FisherLoss
from fcl_ext.training.methods import LeJepaLoss

BATCHES, WIDTH = (128, 1024, 8192), 128


def nt_xent(z1: Tensor, z2: Tensor, temperature: float = 0.2) -> Tensor:
    """SimCLR's loss in one product, which takes less time and memory than lightly's."""
    z = normalize(torch.cat([z1, z2]))
    logits = ((z / temperature) @ z.T).fill_diagonal_(-torch.inf)
    return cross_entropy(logits, torch.arange(len(z)).roll(len(z1)))


def steps_of(batch: int) -> dict[str, Step]:
    losses: dict[str, Callable[..., Tensor]] = {
        "fcl": FisherLoss(),
        "simclr": nt_xent,
        "vicreg": VICRegLoss(),
        "lejepa": LeJepaLoss(),
    }
    return {name: step_of(loss, random_views(batch, WIDTH)) for name, loss in losses.items()}


def megabytes() -> list[dict[str, str]]:
    batches = map(steps_of, BATCHES)
    return [{name: peak_megabytes(step) for name, step in steps.items()} for steps in batches]


def costs() -> dict[str, list[str]]:
    """For each method, a cell for each batch size."""
    ceilings()  # Wakes the threads.
    times = [time_in_turn(steps_of(batch), 9 if batch < BATCHES[-1] else 3) for batch in BATCHES]
    both = list(zip(times, unpooled(megabytes), strict=True))
    return {
        name: [f"{milliseconds(seconds[name])} ms, {size[name]} MB" for seconds, size in both]
        for name in times[0]
    }
