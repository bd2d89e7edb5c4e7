"""What each step trains on, as a function of the seed and the step alone.

No generator's state outlives a step, so a run can resume at any step with nothing saved for it.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from fcl_ext.shortcuts import NeighbourSampler
from fcl_ext.training.data import Split
from fcl_ext.training.world import World

_ORDER, _VIEWS = range(2)


def _seed(*keys: int) -> int:
    return int(np.random.SeedSequence(keys).generate_state(1, np.uint64)[0])


def shuffled_batches(rows: int, size: int, seed: int) -> Callable[[int], Tensor]:
    """The rows of a step. Each epoch has its own order, and drops what does not fill a batch."""

    def batches(epoch: int) -> Tensor:
        generator = torch.Generator().manual_seed(_seed(seed, _ORDER, epoch))
        return torch.randperm(rows, generator=generator)[: rows - rows % size].view(-1, size)

    return _by_step(batches, rows // size)


def neighbour_batches(embeddings: Tensor, size: int, seed: int) -> Callable[[int], Tensor]:
    sampler = NeighbourSampler(embeddings, size, seed=seed)

    def batches(epoch: int) -> Tensor:
        sampler.set_epoch(epoch)
        return torch.tensor(list(sampler))

    return _by_step(batches, len(sampler))


def _by_step(batches: Callable[[int], Tensor], per_epoch: int) -> Callable[[int], Tensor]:
    latest = lru_cache(maxsize=1)(batches)
    return lambda step: latest(step // per_epoch)[step % per_epoch]


def augmented_views(
    split: Split,
    sampler: Callable[[int], Tensor],
    augment: Callable[[Tensor, torch.Generator], Tensor],
    count: int,
    seed: int,
    world: World,
) -> Callable[[int], Tensor]:
    """Stacks ``count`` random views of this process's share of a step's images."""

    def views(step: int) -> Tensor:
        # The global generator, because W-MSE's loss draws from it too.
        generator = torch.default_generator.manual_seed(_seed(seed, _VIEWS, step, world.rank))
        rows = sampler(step).chunk(world.size)[world.rank].repeat(count)
        return split[rows].inputs(world.device, lambda images: augment(images, generator))

    return views
