"""Calls from several Python threads, and from forked processes after the parent used its pool."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch.utils.data import DataLoader
from views import assert_identical, random_views, value_and_gradient

pytestmark = pytest.mark.large

PROBLEMS = [random_views(200 + n, 100 + n, dtype=torch.float32) for n in range(0, 80, 10)]


def solve(views):
    return value_and_gradient(torch.ops.fcl.fisher_loss, views, objective="margin")


def test_python_threads():
    expected = [solve(views) for views in PROBLEMS]
    with ThreadPoolExecutor(4) as threads:
        assert_identical(list(threads.map(solve, PROBLEMS * 4)), expected * 4)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_loader_workers():
    def loss(views):
        return torch.ops.fcl.fisher_loss(*views, objective="margin")

    expected = [loss(views) for views in PROBLEMS]
    options = {"num_workers": 1, "multiprocessing_context": "fork", "timeout": 120}
    assert_identical(list(DataLoader(PROBLEMS, None, collate_fn=loss, **options)), expected)
