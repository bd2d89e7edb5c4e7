"""The estimators in two gloo processes on loopback."""

import multiprocessing
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.distributed as dist
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fcl_ext import CCPCA, CPCA
from fcl_ext._common.ranks import Ranks

# The first rank's share of 40 rows, the number of columns, the scaling, and how CPCA finds α.
CASES = [
    (20, 6, "pooled", ("trace_ratio", "ratio")),
    (3, 6, "separate", ("trace_ratio",)),
    (0, 6, "none", ("auto",)),
    (39, 6, "pooled", ("trace_ratio",)),
    (13, 150, "pooled", ("trace_ratio",)),
    (40, 150, "separate", ("auto",)),
]
SPARSE_SHARES = [0, 13]
FAULTS = {
    "gap": "column 2 .* NaN",
    "labels": "y has 19 labels",
    "columns": "agree on features, but rank 0 has 6 and rank 1 has 5",
    "grid": "agree on alphas",
    "background": "agree on having_a_background",
}


def table(d):
    """Sorted by label, so that a rank lacks clusters, and with a constant column."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40, d)) + np.repeat(rng.normal(size=(4, d)), 10, axis=0) + 100
    x[:, 1] = 0.1
    return x, ["-1"] * 10 + ["b"] * 10 + ["a"] * 10 + ["longer"] * 10


def fit(rows, d, scaling, alphas, **options):
    x, y = table(d)
    background = (x[::-1] ** 2 / 200)[rows]
    return (
        CCPCA(scaling=scaling).fit(x[rows], y[rows], **options),
        *(
            CPCA(alpha=alpha, scaling=scaling).fit(x[rows], background=background, **options)
            for alpha in alphas
        ),
    )


def fit_sparse(rows, **options):
    x = np.zeros((40, 1001))
    x[:, :30], y = table(30)
    x, background = (sparse.csr_array(each[rows]) for each in (x, x[::-1] ** 2 / 200))
    return (
        CCPCA(alphas=[0, 1, 5]).fit(x, y[rows], **options),
        CPCA(alpha="auto", max_features=5).fit(x, background=background, **options),
    )


def fail(fault, rank):
    x, y = table(6)
    x, y, fault = x[rank::2], y[rank::2], fault if rank else None
    if fault == "gap":
        x[4, 2] = np.nan
    model = CCPCA(alphas=np.arange(2 + (fault == "grid")))
    try:
        model.fit(x[:, int(fault == "columns") :], y[int(fault == "labels") :], distributed=True)
        CPCA(alpha=1).fit(x, background=x if fault == "background" else None, distributed=True)
    except ValueError as error:
        return error


def run_rank(rank, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    results = {fault: fail(fault, rank) for fault in FAULTS}
    for case in CASES:
        rows = slice(case[0], None) if rank else slice(case[0])
        results[case] = fit(rows, *case[1:], distributed=True)
    for share in SPARSE_SHARES:
        rows = slice(share, None) if rank else slice(share)
        results[share] = fit_sparse(rows, distributed=True)
    if rank == 0:
        results["alone"] = fit(slice(None), 6, "pooled", [1])
    Path(folder, str(rank)).write_bytes(pickle.dumps(results))
    dist.destroy_process_group()


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    # Forks need not import torch and scikit-learn again.
    fork = multiprocessing.get_context("fork")
    processes = [fork.Process(target=run_rank, args=(rank, folder)) for rank in range(2)]
    try:
        for process in processes:
            process.start()
        for process in processes:
            process.join(600)
        assert [process.exitcode for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
    return [pickle.loads((folder / rank).read_bytes()) for rank in "01"]


@pytest.mark.parametrize("case", CASES)
def test_every_rank_gets_the_fit_of_one_process(ranks, case):
    expected = fit(slice(None), *case[1:])
    for first, second, alone in zip(ranks[0][case], ranks[1][case], expected, strict=True):
        for name in "contributions_", "mean_", "scale_":
            assert_array_equal(getattr(first, name), getattr(second, name))
            assert_allclose(getattr(first, name), getattr(alone, name), atol=1e-9)
        assert not first.components_[:, 1].any()
        assert_allclose(second.with_alpha(2).components_, alone.with_alpha(2).components_, 0, 1e-9)
    for results in ranks:
        for name in "classes_", "class_counts_", "path_overlap_", "alphas_":
            assert_array_equal(getattr(results[case][0], name), getattr(expected[0], name))


@pytest.mark.parametrize("share", SPARSE_SHARES)
def test_every_rank_gets_the_sparse_fit_of_one_process(ranks, share):
    expected = fit_sparse(slice(None))
    for first, second, alone in zip(ranks[0][share], ranks[1][share], expected, strict=True):
        assert_array_equal(first.contributions_, second.contributions_)
        assert_allclose(first.contributions_, alone.contributions_, atol=1e-6)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_on_one_rank_is_raised_on_both(ranks, fault):
    for results in ranks:
        with pytest.raises(ValueError, match=FAULTS[fault]):
            raise results[fault]


def test_a_running_group_is_ignored_unless_asked_for(ranks):
    for inside, outside in zip(ranks[0]["alone"], fit(slice(None), 6, "pooled", [1]), strict=True):
        assert_array_equal(inside.components_, outside.components_)


@pytest.mark.parametrize(
    ("name", "configuration", "expected"),
    [
        ("undefined", "cuda:nccl", "cuda"),
        ("undefined", "cuda:nccl,cpu:gloo", "cpu"),
        ("nccl", "cuda:nccl", "cuda"),
    ],
)
def test_sums_go_to_a_device_that_the_group_serves(monkeypatch, name, configuration, expected):
    asked = []
    monkeypatch.setattr(dist, "get_backend", lambda: name)
    monkeypatch.setattr(dist, "get_backend_config", lambda: configuration)
    monkeypatch.setattr(dist, "all_reduce", lambda tensor, _: tensor.mul_(2))
    monkeypatch.setattr(torch.Tensor, "to", lambda own, device: asked.append(device) or own.clone())
    sums = np.ones(3)
    Ranks(0, 2).reduce(sums)
    assert (asked, sums.tolist()) == ([expected], [2, 2, 2])


def test_needs_a_process_group():
    with pytest.raises(RuntimeError, match="init_process_group"):
        fit(slice(None), 6, "pooled", [1], distributed=True)
