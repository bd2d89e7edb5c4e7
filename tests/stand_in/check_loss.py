"""The operators, the loss and the monitor on a device that the kernels cannot serve."""

import warnings
from types import SimpleNamespace

import pytest
import torch
from operator_calls import CALLS, FISHER, NEED_EIGENVALUES, run
from stand_in.device import DEVICE, Remote
from stand_in.watch import Watch
from views import OBJECTIVES, assert_near, random_views, value_and_gradient

from fcl_ext import FisherLoss, FisherMonitor, linalg, reference
from fcl_ext._common.ranks import Ranks
from fcl_ext.ops import backend
from fcl_ext.ops.pooling import MOST_POOLED_COLUMNS

EIGH = {"_linalg_eigh"}


def watched(function, *tensors, like_apple=False):
    with Watch(like_apple) as watch:
        results = function(*(each if each is None else Remote(each) for each in tensors))
    return [each.held for each in results], watch


def loss_of(objective, **options):
    criterion = FisherLoss(objective=objective, **options)
    return lambda views, labels: value_and_gradient(criterion, views, labels=labels)


@pytest.mark.parametrize(
    ("name", "n", "d"), [*((name, 20, 6) for name in CALLS), *((name, 6, 20) for name in FISHER)]
)
def test_only_eigh_reads_the_host(name, n, d):
    views = random_views(2, n, d)
    results, watch = watched(lambda z: run(name, z), views)
    # After its eigh, the logarithm asks whether a wider type is needed.
    asked = {"_local_scalar_dense"} if name == "logm" else set()
    assert watch.transfers == (EIGH | asked if name in NEED_EIGENVALUES else set())
    assert_near(results, run(name, views, reference), 1e-9)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("width", [5, 50])
@pytest.mark.parametrize(("count", "labelled"), [(2, False), (4, False), (1, True), (2, True)])
def test_the_defaults_stay_in_float32(count, labelled, width, objective, like_apple):
    views = random_views(2, 9, width, dtype=torch.float32).flatten(0, 1)[:count]
    labels = torch.arange(9) % 4 * 10**12 if labelled else None
    results, watch = watched(loss_of(objective), views, labels, like_apple=like_apple)
    assert watch.product_types == {torch.float32}
    eigh = {"copy"} if like_apple else EIGH
    assert watch.transfers == (eigh if objective == "margin" else set())
    assert_near(results, loss_of(objective)(views.double(), labels), 1e-4)


@pytest.mark.parametrize("options", [{"reg": 9e-5}, {"normalize": False}], ids=str)
def test_arguments_that_bound_nothing_take_the_widest_type(options, like_apple):
    views, loss = random_views(20, 5, dtype=torch.float32), loss_of("logdet", **options)
    results, watch = watched(loss, views, None, like_apple=like_apple)
    assert watch.product_types == {torch.float32 if like_apple else torch.float64}
    assert not watch.transfers
    assert_near(results, loss(views.double(), None), 1e-5)


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_failures_are_nan(objective, like_apple):
    views, labels = random_views(8, 3, dtype=torch.float32), torch.tensor([0, 1, -1, 1] * 2)
    singular = loss_of(objective, reg=0.0), views * torch.tensor([1, 0, 1]), None
    for case in singular, (loss_of(objective), views, labels):
        results, _ = watched(*case, like_apple=like_apple)
        assert all(each.isnan().all() for each in results)


def test_there_is_one_warning_with_the_reason():
    backend._warn_once.cache_clear()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for name in CALLS:
            watched(lambda z, name=name: run(name, z), random_views(8, 3))
    assert len(caught) == 1
    assert f"on {DEVICE}, because it has no kernels for remote" in str(caught[0].message)


@pytest.mark.parametrize("name", CALLS)
def test_the_reference(name):
    """It is plain PyTorch, which follows the user's TF32 setting."""
    views = random_views(40, 6, dtype=torch.float32)
    with Watch(like_apple=True, tf32=False):
        results = [each.cpu() for each in run(name, views.to(DEVICE), reference)]
    assert_near(results, run(name, views.double(), reference), 2e-5)


@pytest.mark.parametrize(
    "name", ["logdet", "labels", "scatter", "classes", "eigh", "logm", "spectral"]
)
def test_second_derivatives(name, like_apple):
    def curvature(views):
        views.requires_grad_()
        value = CALLS[name](torch.ops.fcl, *views).square().sum()
        (gradient,) = torch.autograd.grad(value, views, create_graph=True)
        return gradient.detach(), *torch.autograd.grad(gradient.square().sum(), views)

    views = random_views(40, 6, dtype=torch.float32)
    # These calls form their pencils by products of their own.
    with Watch(like_apple, tf32=name not in ("eigh", "logm", "spectral")):
        results = [each.cpu() for each in curvature(views.to(DEVICE))]
    assert_near(results, curvature(views.double()), 2e-5)


@pytest.mark.parametrize("rank", [3, "auto"])
def test_a_pencil_within_its_rank(rank, like_apple):
    def solve(pencil):
        return value_and_gradient(lambda a, b: linalg.eigh(a, b, rank=rank).eigenvectors, pencil)

    views = random_views(40, 6, dtype=torch.float32)
    views[1] -= views[1].mean(-1, keepdim=True)
    pencil = views.mT @ views
    results, _ = watched(solve, pencil, like_apple=like_apple)
    assert_near(results, solve(pencil), 2e-4)


@pytest.mark.parametrize("shape", [(30, 5), (4, 50)], ids=str)
def test_the_monitor(shape, like_apple):
    def scores(device):
        monitor = FisherMonitor()
        for views in random_views(3, *shape, dtype=torch.float32).to(device).unbind(1):
            monitor.update(*views)
        return monitor.compute()

    with Watch(like_apple):
        found = scores(DEVICE)
    torch.testing.assert_close(found, scores("cpu"), rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("objective", ["logdet", "margin"])
@pytest.mark.parametrize("weighted", [False, True])
def test_pooling_over_ranks_reads_the_host_only_in_eigh(
    objective, weighted, like_apple, monkeypatch
):
    def loss(views, weights, gather=True):
        criterion = FisherLoss(objective=objective, gather_distributed=gather)
        return value_and_gradient(criterion, views, weights=weights)

    views = random_views(40, 6, dtype=torch.float32)
    weights = torch.arange(40.0) % 3 if weighted else None
    value, gradient = loss(views.double(), weights, gather=False)
    # The other rank has no rows, so the sum is this one's packet.
    packets = []
    monkeypatch.setattr(Ranks, "if_running", lambda wanted=True: Ranks(0, 1 + wanted))
    monkeypatch.setattr(torch.distributed, "all_reduce", packets.append)
    results, watch = watched(loss, views, weights, like_apple=like_apple)
    assert [packet.device for packet in packets] == [DEVICE]
    eigh = {"copy"} if like_apple else EIGH
    assert watch.transfers == (eigh if objective == "margin" else set())
    assert_near(results, (value, 2 * gradient), 2e-5)


@pytest.mark.parametrize(("width", "labelled"), [(6, True), (MOST_POOLED_COLUMNS + 1, False)])
def test_gathering_rows_reads_the_host_in_the_first_step_alone(width, labelled, monkeypatch):
    def gather_twins(parts, own):
        for part in parts:
            part.copy_(own)

    # The other rank holds the same rows, and posts its count just after this one.
    def post_twins(store, key, entry):
        append(store, key, entry + entry.replace("0:", "1:"))
        store.add(key.replace("posted", "arrived"), 1)

    dist, append = torch.distributed, torch.distributed.PrefixStore.append
    server = dist.TCPStore("127.0.0.1", 0, is_master=True)
    monkeypatch.setattr(dist, "group", SimpleNamespace(WORLD=dist.ProcessGroup(server, 0, 2)))
    monkeypatch.setattr(dist.PrefixStore, "append", post_twins)
    monkeypatch.setattr(dist, "all_gather", gather_twins)
    monkeypatch.setattr(dist, "get_backend_config", lambda: "remote:nccl")
    monkeypatch.setattr(Ranks, "if_running", lambda wanted=True: Ranks(0, 1 + wanted))
    views = random_views(9, width)
    labels = torch.arange(9) % 3 if labelled else None
    loss = loss_of("logdet", gather_distributed=True)
    assert watched(loss, views, labels)[1].transfers
    results, watch = watched(loss, views, labels)
    assert not watch.transfers
    both = views.repeat(1, 2, 1), labels.repeat(2) if labelled else None
    value, gradient = loss_of("logdet")(*both)
    assert_near(results, (value, 2 * gradient[:, :9]), 1e-9)
