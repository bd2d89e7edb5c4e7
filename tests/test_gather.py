"""FisherLoss in two gloo processes on loopback."""

import os
import subprocess
import sys

import pytest
import torch
import torch.distributed as dist
from views import assert_near

from fcl_ext import FisherLoss

# The first rank's share of 12 rows, the number of views, and whether there are labels.
CASES = [(6, 2, False), (11, 2, False), (0, 2, False), (5, 3, False), (7, 1, True)]


def step(rows, view_count, labelled, *, gather=False, wrap=lambda model: model):
    torch.manual_seed(0)
    inputs, model = torch.randn(3, 12, 6).double(), torch.nn.Linear(6, 4).double()
    labels = (torch.arange(12) % 3)[rows] if labelled else None
    wrapped = wrap(model)
    loss = FisherLoss(gather_distributed=gather)(*wrapped(inputs[:view_count, rows]), labels=labels)
    loss.backward()
    return loss.detach(), model.weight.grad, model.bias.grad


def run_rank(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    results = {"ungathered": step(slice(None), 2, False)}
    for split, *rest in CASES:
        rows = slice(split, None) if rank else slice(split)
        results[split] = step(
            rows, *rest, gather=True, wrap=torch.nn.parallel.DistributedDataParallel
        )
    torch.save(results, f"{folder}/{rank}.pt")
    dist.destroy_process_group()


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(sys.path),
        "GLOO_SOCKET_IFNAME": "lo",
    }
    command = [sys.executable, __file__, folder]
    processes = [subprocess.Popen([*command, str(rank)], env=environment) for rank in range(2)]
    try:
        assert [process.wait(300) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


@pytest.mark.parametrize(("split", "view_count", "labelled"), CASES)
def test_gradients_are_one_process_on_the_joined_batch(ranks, split, view_count, labelled):
    for results in ranks:
        assert_near(results[split], step(slice(None), view_count, labelled), 1e-12)


def test_without_gathering_the_rank_does_not_matter(ranks):
    for results in ranks:
        assert_near(results["ungathered"], step(slice(None), 2, False), 1e-12)


def test_gathering_without_a_process_group():
    assert_near(step(slice(None), 2, False, gather=True), step(slice(None), 2, False), 0)


if __name__ == "__main__":
    run_rank(int(sys.argv[2]), sys.argv[1])
