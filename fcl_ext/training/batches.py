"""What each step trains on, as a function of the seed and the step alone.

No generator's state outlives a step, so a run can resume at any step with nothing saved for it.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, count, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from fcl_ext._images.data import Split
from fcl_ext.shortcuts import NeighbourSampler
from fcl_ext.training.config import Config
from fcl_ext.training.world import World

_ORDER, _VIEWS = range(2)


def _seed(*keys: int) -> int:
    return int(np.random.SeedSequence(keys).generate_state(1, np.uint64)[0])


def shuffled_batches(rows: int, size: int, seed: int, epoch: int) -> Tensor:
    """An epoch's rows ``[steps, size]``, without those that do not fill a batch."""
    generator = torch.Generator().manual_seed(_seed(seed, _ORDER, epoch))
    return torch.randperm(rows, generator=generator)[: rows - rows % size].view(-1, size)


def neighbour_batches(sampler: NeighbourSampler, epoch: int) -> Tensor:
    sampler.set_epoch(epoch)
    return torch.tensor(list(sampler))


def _arrays(split: Any) -> tuple[np.ndarray, np.ndarray]:
    # Tensors would leave a worker through shared memory, of which containers have little.
    return split.images.numpy(), split.bits.numpy()


def augmented_views(
    split: Split,
    batches: Callable[[int], Tensor],
    augment: Callable[..., Tensor],
    config: Config,
    seed: int,
    world: World,
    start: int = 0,
) -> Iterator[Tensor]:
    """For each step from ``start``, the stacked views of this process's share of its images."""
    epoch, skipped = divmod(start, len(batches(0)))
    steps = islice(chain.from_iterable(map(batches, count(epoch))), skipped, None)
    rows = (batch.chunk(world.size)[world.rank] for batch in steps)
    workers = 0 if isinstance(split.stored, Tensor) else torch.get_num_threads()
    loader = DataLoader(split, None, sampler=rows, num_workers=workers, collate_fn=_arrays)
    for step, arrays in enumerate(loader, start):
        # The global generator, because W-MSE's loss draws from it too.
        generator = torch.default_generator.manual_seed(_seed(seed, _VIEWS, step, world.rank))
        images, bits = (torch.cat([torch.from_numpy(own)] * config.views) for own in arrays)
        batch = replace(split, stored=images, bits=bits)
        yield batch.inputs(world.device, partial(augment, generator=generator))
