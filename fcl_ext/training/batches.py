"""What each step trains on, as a function of the seed and the step alone.

No generator's state outlives a step, so a run can resume at any step with nothing saved for it.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from fcl_ext.training.data import Split
from fcl_ext.training.world import World

_ORDER, _VIEWS = range(2)


def _seed(*keys: int) -> int:
    return int(np.random.SeedSequence(keys).generate_state(1, np.uint64)[0])


class ShuffledBatches:
    """The rows of a step. Each epoch has its own order, and drops what does not fill a batch."""

    def __init__(self, rows: int, size: int, seed: int) -> None:
        self.rows, self.size, self.seed = rows, size, seed
        self.per_epoch = rows // size
        self._epoch, self._order = -1, torch.empty(0)

    def __call__(self, step: int) -> Tensor:
        epoch, place = divmod(step, self.per_epoch)
        if epoch != self._epoch:
            generator = torch.Generator().manual_seed(_seed(self.seed, _ORDER, epoch))
            self._epoch, self._order = epoch, torch.randperm(self.rows, generator=generator)
        return self._order[place * self.size : (place + 1) * self.size]


def two_views(
    split: Split,
    sampler: Callable[[int], Tensor],
    augment: Callable[[Tensor, torch.Generator], Tensor],
    seed: int,
    world: World,
) -> Callable[[int], Tensor]:
    """Gives this process's share of a step's images twice over, each time augmented anew."""

    def views(step: int) -> Tensor:
        # The global generator, because W-MSE's loss draws from it too.
        generator = torch.default_generator.manual_seed(_seed(seed, _VIEWS, step, world.rank))
        rows = sampler(step).chunk(world.size)[world.rank].repeat(2)
        return split[rows].inputs(world.device, lambda images: augment(images, generator))

    return views
