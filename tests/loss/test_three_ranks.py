"""Three gloo processes on loopback, whose group says that it serves GPUs alone, as NCCL's does."""

import sys
import time
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from forked import pythons
from views import assert_near, random_views, value_and_gradient

from fcl_ext import FisherLoss
from fcl_ext._common.ranks import Ranks
from fcl_ext.ops import row_counts

RANKS, ROUNDS = 3, 40
SHARES = slice(0, 7), slice(7, 7), slice(7, 12)
SIZES = 0, 5, 100_000


def count_of(rank, turn):
    return (1 + 7 * rank) * turn % 13


def summand(rank, size):
    return torch.randn(size, 2, generator=torch.Generator().manual_seed(rank)).T


def labelled_step(criterion, rows):
    labels = torch.arange(12) % 3
    return value_and_gradient(criterion, random_views(12, 4)[:, rows], labels=labels[rows])


def counted(rank, first):
    """Some rounds, in which the ranks take turns to be late, and the collectives that they made."""
    found = []
    with mock.patch.object(dist, "all_gather", wraps=dist.all_gather) as gathers:
        for turn in range(first, first + ROUNDS):
            time.sleep(0.002 * (turn % RANKS == rank))
            found.append(row_counts.row_counts(count_of(rank, turn), torch.device("cpu")))
    return found, gathers.call_count


def run_rank(rank, folder, port):
    store = dist.TCPStore("127.0.0.1", port) if port else dist.FileStore(f"{folder}/store", RANKS)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=RANKS)
    criterion = FisherLoss(gather_distributed=True)
    with mock.patch.object(dist, "get_backend_config", return_value="cuda:nccl"):
        results = {"first": counted(rank, 0)}
        row_counts._boards.clear()  # As after a restart, which keeps the store.
        results["restarted"] = counted(rank, 1)
        # Ranks need not agree on compiling, and one that does spares the others its import.
        step = torch.compile(criterion, backend="aot_eager") if port and not rank else criterion
        results["step"] = labelled_step(step, SHARES[rank])
    results["sums"] = [Ranks.if_running().sum(summand(rank, size)) for size in SIZES]
    torch.save(results, f"{folder}/{rank}.pt")
    dist.destroy_process_group()


@pytest.fixture(scope="module", params=["server", "file"])
def job(request, tmp_path_factory):
    folder, served = tmp_path_factory.mktemp("counts"), request.param == "server"
    store = dist.TCPStore("127.0.0.1", 0, is_master=True) if served else None
    commands = [[__file__, folder, store.port if served else 0, rank] for rank in range(RANKS)]
    for done in pythons(commands, GLOO_SOCKET_IFNAME="lo"):
        assert done.returncode == 0, done.stderr
    return store, [torch.load(folder / f"{rank}.pt") for rank in range(RANKS)]


@pytest.mark.parametrize(("attempt", "first"), [("first", 0), ("restarted", 1)])
def test_a_server_spares_every_collective_but_the_first(job, attempt, first):
    store, ranks = job
    turns = range(first, first + ROUNDS)
    expected = [[count_of(rank, turn) for rank in range(RANKS)] for turn in turns]
    for results in ranks:
        assert results[attempt] == (expected, ROUNDS if store is None else 1)
    assert store is None or store.num_keys() < ROUNDS, "old rounds stay in the store"


def test_uneven_labelled_rows_get_the_gradient_of_one_process(job):
    loss, gradient = labelled_step(FisherLoss(), slice(None))
    for rows, results in zip(SHARES, job[1], strict=True):
        found, own = results["step"]
        assert_near(found, loss, 1e-12)
        torch.testing.assert_close(own, RANKS * gradient[:, rows], rtol=1e-10, atol=1e-12)


def test_small_and_large_sums_are_alike_on_all_ranks(job):
    for at, size in enumerate(SIZES):
        first, *others = (results["sums"][at] for results in job[1])
        assert all(torch.equal(first, other) for other in others)
        torch.testing.assert_close(first, sum(summand(rank, size) for rank in range(RANKS)))


if __name__ == "__main__":
    run_rank(int(sys.argv[3]), sys.argv[1], int(sys.argv[2]))
