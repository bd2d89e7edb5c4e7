from functools import partial
from itertools import islice

import pytest
import torch

from fcl_ext._common.devices import CPU
from fcl_ext._images.augment import Augment
from fcl_ext._images.data import Dataset, Split
from fcl_ext._images.data.synthetic import with_random_bits
from fcl_ext.training.batches import augmented_views, shuffled_batches
from fcl_ext.training.config import Config
from fcl_ext.training.world import World


@pytest.mark.parametrize("count", [2, 5])
def test_views_share_their_bits_and_depend_on_the_step_alone(count):
    split = Split.of(torch.randint(256, (32, 3, 8, 8), dtype=torch.uint8), [0] * 32)
    split = with_random_bits(Dataset(split, split, []), 5).train
    batches, config = partial(shuffled_batches, 32, 8, 0), Config(views=count)
    views = partial(augmented_views, split, batches, Augment("simclr", 0.2), config, 0, World(CPU))
    drawn = next(views(5)).unflatten(0, (count, 8))
    bits = split.bits[batches(1)[1]][:, :, None, None].float().expand(8, 5, 8, 8)
    assert all(torch.equal(view[:, 3:], bits) for view in drawn)
    assert len(drawn.unique(dim=0)) == count
    assert torch.equal(next(islice(views(0), 5, None)), drawn.flatten(0, 1))


def test_an_epoch_shows_no_row_twice_and_processes_share_the_batch():
    batches = partial(shuffled_batches, 35, 8, 0)
    assert [len(batches(epoch).unique()) for epoch in (0, 1)] == [32, 32]
    assert not torch.equal(batches(0), batches(1))
    split = Split.of(torch.arange(35.0)[:, None], [0] * 35)
    views = partial(augmented_views, split, batches, lambda x, generator: x, Config(), 0)
    shares = [next(views(World(CPU, rank, 2), 1)) for rank in (0, 1)]
    assert torch.equal(torch.cat([share[:4, 0] for share in shares]).long(), batches(0)[1])
