"""Calls from several Python threads, and from forked processes after the parent used its pool."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from forked import python
from operator_calls import CALLS, run
from torch.utils.data import DataLoader
from views import assert_identical, random_views

from fcl_ext.ops import backend

pytestmark = pytest.mark.large

# Large enough for the kernels to use threads, and on both sides of the sweep's change of solver.
PROBLEMS = [random_views(400 + d, d, dtype=torch.float32) for d in (100, 125, 150)]
ALPHAS = torch.linspace(0, 5, 9)


def covariances(views):
    return torch.ops.fcl.scatter(*views)


CONTRASTS = {
    "ccpca": lambda views: torch.ops.fcl.ccpca(*views, ALPHAS),
    "ccpca in steps": lambda views: torch.ops.fcl.ccpca(*views.half(), ALPHAS),
    "wide ccpca": lambda views: torch.ops.fcl.ccpca(*views.mT, ALPHAS),
    "cpca_sweep": lambda views: torch.ops.fcl.cpca_sweep(*covariances(views), ALPHAS),
    "cpca_sweep of 3": lambda views: torch.ops.fcl.cpca_sweep(*covariances(views), ALPHAS, 3),
}
JOBS = [(name, views) for name in [*CALLS, *CONTRASTS] for views in PROBLEMS]


def solve(job):
    name, views = job
    return list(CONTRASTS[name](views) if name in CONTRASTS else run(name, views))


@pytest.fixture
def expected(set_threads):
    """Computed on two threads, so that the pool is running, whatever the machine's default."""
    set_threads(2)
    return [solve(job) for job in JOBS]


def test_python_threads(native_cpu, expected):
    with ThreadPoolExecutor(4) as threads:
        assert_identical(list(threads.map(solve, JOBS * 2)), expected * 2)


@pytest.mark.skipif(torch.cuda.is_available(), reason="torch forbids autograd in such a fork")
def test_forked_workers_of_a_loader_and_a_pool(native_cpu):
    # In a new process, since after any test's fake tensors torch forbids it as it does with a GPU.
    done = python(__file__)
    assert done.stdout.strip() == f"{len(JOBS)} identical, on 2 threads", done.stderr


def solve_in_child(job):
    with backend.forced("torch"):
        torch.ops.fcl.fisher_loss(*job[1])
    return solve(job)


if __name__ == "__main__":
    torch.set_num_threads(2)
    in_parent = [solve(job) for job in JOBS]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert_identical(pool.map_async(solve_in_child, JOBS[1::3]).get(300), in_parent[1::3])
        threads = pool.apply(torch.get_num_threads)
    assert_identical(solve(JOBS[0]), in_parent[0])
    options = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 300}
    assert_identical(list(DataLoader(JOBS, None, collate_fn=solve, **options)), in_parent)
    print(len(in_parent), f"identical, on {threads} threads")
