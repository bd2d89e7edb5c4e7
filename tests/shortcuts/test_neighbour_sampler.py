import pytest
import torch
from torch.utils.data import DataLoader
from torch.utils.flop_counter import FlopCounterMode

from fcl_ext.shortcuts import NeighbourSampler


def points(rows, columns=8):
    return torch.randn(rows, columns, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize(
    ("rows", "batch", "group"), [(1, 1, 8), (5, 2, 8), (37, 10, 4), (100, 7, 3), (1000, 128, 8)]
)
def test_an_epoch_fills_every_batch_and_repeats_no_row(rows, batch, group):
    sampler = NeighbourSampler(points(rows), batch, group_size=group)
    batches = torch.stack(list(DataLoader(range(rows), batch_sampler=sampler)))
    assert batches.shape == (len(sampler), batch) == (rows // batch, batch)
    assert len(batches.unique()) == batches.numel()


@pytest.mark.parametrize("columns", [16, 200])
def test_groups_share_a_cluster_and_batches_mix_them(columns):
    clusters = torch.arange(4096) % 32
    features = 5 + points(32, columns)[clusters] + 0.05 * points(4096, columns)
    drawn = clusters[torch.tensor(list(NeighbourSampler(features, 128)))]
    groups = drawn.view(-1, 8)
    assert (groups == groups[:, :1]).all(1).float().mean() > 0.9
    assert min(len(batch.unique()) for batch in drawn) > 6


def test_epochs_differ_and_can_be_had_again():
    sampler, state = NeighbourSampler(points(64), 16), torch.get_rng_state()
    first, second = list(sampler), list(sampler)
    assert first != second
    sampler.set_epoch(1)
    assert list(sampler) == second
    assert list(NeighbourSampler(points(64), 16, seed=1)) != first
    assert torch.equal(torch.get_rng_state(), state)


def test_processes_share_each_batch():
    parts = [list(NeighbourSampler(points(70), 16, rank=rank, num_replicas=2)) for rank in (0, 1)]
    assert [a + b for a, b in zip(*parts, strict=True)] == list(NeighbourSampler(points(70), 16))


def test_identical_features_still_give_batches():
    first, second = NeighbourSampler(torch.ones(32, 4), 16)
    assert sorted(first + second) == list(range(32))


def test_the_work_grows_as_n_log_n():
    def operations(rows):
        with FlopCounterMode(display=False) as counter:
            list(NeighbourSampler(points(rows), 128))
        return counter.get_total_flops()

    assert 16 <= operations(16 * 1024) / operations(1024) < 16 * 2


@pytest.mark.parametrize(
    ("features", "options", "message"),
    [
        (torch.ones(20), {}, "rows, columns"),
        (torch.ones(4, 2), {}, "from 1 to the 4 rows"),
        (torch.full((20, 2), torch.nan), {}, "finite"),
        (torch.ones(20, 2), {"group_size": 0}, "group_size"),
        (torch.ones(20, 2), {"num_replicas": 3}, "divide batch_size"),
        (torch.ones(20, 2), {"rank": 1}, "exceed rank"),
    ],
)
def test_bad_arguments_are_named(features, options, message):
    with pytest.raises(ValueError, match=message):
        NeighbourSampler(features, 8, **options)
