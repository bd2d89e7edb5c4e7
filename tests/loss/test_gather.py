"""FisherLoss and FisherMonitor in two gloo processes on loopback."""

import runpy
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from forked import pythons
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Shard
from torch.func import grad, jacfwd, jvp
from torch.nn.parallel import DistributedDataParallel
from views import OBJECTIVES, assert_near, grouped, random_views, value_and_gradient

from fcl_ext import FisherLoss, FisherMonitor
from fcl_ext.ops.pooling import MOST_POOLED_COLUMNS

# The first rank's share of 12 rows, the number of views, whether there are labels, the columns and
# the objective.
CASES = [(6, 2, False, 4, "logdet"), (0, 2, False, 4, "logdet"), (7, 1, True, 4, "logdet")]
CASES += [(11, 2, False, 20, objective) for objective in OBJECTIVES]
CASES += [(5, 3, False, 4, objective) for objective in OBJECTIVES]
CASES += [(0, 2, True, 4, "margin"), (5, 3, False, MOST_POOLED_COLUMNS + 1, "logdet")]
# Then top, and the weights. The first five rows have none.
WEIGHTS = (0,) * 5 + (1, 0.5, 2, 0, 3, 1, 1)
CASES += [(share, 2, False, 8, "logdet", None, WEIGHTS) for share in (0, 5, 8)]
CASES += [(7, 3, False, 4, "pillai", 2), (7, 1, True, 4, "logdet", 1, WEIGHTS)]
CASES += [(1, 3, False, 8, "margin", None, WEIGHTS), (4, 2, False, 20, "margin", 15)]


def step(
    rows,
    view_count,
    labelled,
    width=4,
    objective="logdet",
    top=None,
    weights=None,
    *,
    gather=False,
    wrap=lambda m: m,
):
    torch.manual_seed(0)
    inputs, model = torch.randn(3, 12, 6).double(), torch.nn.Linear(6, width).double()
    labels = (torch.arange(12) % 3)[rows] if labelled else None
    weights = weights and torch.tensor(weights)[rows]
    wrapped = wrap(model)
    criterion = FisherLoss(objective=objective, gather_distributed=gather, top=top)
    loss = criterion(*wrapped(inputs[:view_count, rows]), labels=labels, weights=weights)
    loss.backward()
    return loss.detach(), model.weight.grad, model.bias.grad


def other_derivatives(rows, labelled, gather=False):
    """Those that every rank has alike, and those that it has for its own rows."""
    views, weights = random_views(12, 4)[:, rows], torch.linspace(1, 2, 12).double()[rows]
    labels, change = (torch.arange(12) % 3)[rows] if labelled else None, views.cos()

    def loss(z, weights=weights):
        return FisherLoss(gather_distributed=gather)(*z, labels=labels, weights=weights)

    def shifted(shift):
        return loss(views + shift * change)

    shared = jvp(loss, (views,), (change,))[1], jacfwd(jacfwd(shifted))(torch.zeros(4).double())
    leaf = views.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(loss(leaf), leaf, create_graph=True)
    (product,) = torch.autograd.grad(gradient, leaf, change)
    of_weights = grad(loss, 1)(views, weights)[:, None]
    return shared, (product, jvp(grad(loss), (views,), (change,))[1], of_weights)


def edge_cases(rank, emulate):
    """What a rank gets from half of a batch of problems, and the errors that it shares."""
    criterion = FisherLoss(normalize=False, gather_distributed=True)
    views = edge_views()[:, :, rank::2]
    results = {"batch": value_and_gradient(criterion, views)}
    results["negative"] = criterion(*views[:, 0], weights=torch.ones(6) - 2 * rank)
    with pytest.raises(ValueError, match="but got 1"):
        criterion(*views[:, 0, :rank])
    singular = partial(FisherLoss(0.0, gather_distributed=True), *views[[0, 0], 0])
    if emulate:
        assert singular().isnan()
        return results
    with pytest.raises(RuntimeError, match=r"S_W \+ reg \* I is singular.* got reg=0 "):
        singular()
    return results


def operators_called():
    with torch.profiler.profile() as profile:
        step(slice(6), 2, False, gather=True)
    return {event.name for event in profile.events() if event.name.startswith(("fcl", "c10d"))}


def in_float32(rows, objective, gather=False, dtype=torch.float32):
    """Three views whose rows have a null direction, and a NaN of no weight."""
    views = torch.nn.functional.layer_norm(grouped(3, 200, 24)[0], [24]).float().to(dtype)
    views[1, 0] = torch.nan
    criterion = FisherLoss(margin=1.0, objective=objective, gather_distributed=gather)
    return value_and_gradient(criterion, views[:, rows], weights=torch.arange(200)[rows] % 4)


def edge_views():
    """A large mean, and in the second problem a NaN on one rank."""
    views = random_views(2, 12, 4, dtype=torch.float32) + 1000
    views[0, 1, 0, 0] = torch.nan
    return views


def monitored(batches, gather=True):
    monitor = FisherMonitor(gather_distributed=gather)
    for views in batches:
        monitor.update(*views)
    monitor.compute()  # It must leave each rank's own sums as they were.
    return monitor.compute()


def monitor_cases(rank):
    """Uneven shares, a rank that never saw a row, and ranks that disagree."""
    views = edge_views()[:, 1].nan_to_num(1000)
    with pytest.raises(ValueError, match=r"3 columns on cpu and 2 views of 4 columns"):
        monitored([views[..., rank:]])
    uneven = (views[:, 1:] if rank else views[:, :1]).split(5, 1)
    return {"monitors": [monitored(uneven), monitored([views] * rank)]}


def dtensor_advice(own):
    """What the error tells the user to write, done as it says."""
    mesh = init_device_mesh("cpu", (2,))
    views = [DTensor.from_local(view, mesh, [Shard(0)]) for view in own]
    for call in FisherLoss(), torch.ops.fcl.fisher_loss, torch.ops.fcl.scatter:
        with pytest.raises(TypeError, match=r"DTensor.*\.full_tensor\(\).*\.to_local\(\)"):
            call(*views)
    whole = FisherLoss()([view.full_tensor() for view in views])
    return whole, FisherLoss(gather_distributed=True)([view.to_local() for view in views])


def run_rank(rank, folder, emulate):
    if emulate:
        runpy.run_path(str(Path(__file__).parents[1] / "simt" / "plugin.py"))["load"]()
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    results = {"ungathered": step(slice(None), 2, False)}
    for case in CASES:
        rows = slice(case[0], None) if rank else slice(case[0])
        with mock.patch.object(dist, "all_gather", wraps=dist.all_gather) as gathers:
            found = step(rows, *case[1:], gather=True, wrap=DistributedDataParallel)
        results[case] = found, gathers.called
    for labelled in False, True:
        results[labelled] = other_derivatives(slice(5, None) if rank else slice(5), labelled, True)
    for objective in OBJECTIVES:
        results[objective] = in_float32(slice(70, None) if rank else slice(70), objective, True)
    criterion, own = FisherLoss(gather_distributed=True), random_views(12, 4)[:, rank::2]
    compiled = torch.compile(criterion, fullgraph=True, backend="aot_eager")
    results["compiled"] = [value_and_gradient(each, own) for each in (compiled, criterion)]
    results["operators"] = operators_called()
    results["DTensor"] = dtensor_advice(own)
    results |= edge_cases(rank, emulate) | monitor_cases(rank)
    torch.save(results, f"{folder}/{rank}.pt")
    dist.destroy_process_group()


@pytest.fixture(scope="module")
def ranks(tmp_path_factory, pytestconfig):
    folder = tmp_path_factory.mktemp("ranks")
    emulate = pytestconfig.getoption("--emulate-cuda")
    commands = [[__file__, folder, emulate, rank] for rank in range(2)]
    for done in pythons(commands, GLOO_SOCKET_IFNAME="lo"):
        assert done.returncode == 0, done.stderr
    return [torch.load(folder / f"{rank}.pt") for rank in range(2)]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_gradients_are_one_process_on_the_joined_batch(ranks, case):
    for results in ranks:
        found, gathered_rows = results[case]
        assert_near(found, step(slice(None), *case[1:]), 1e-12)
        assert gathered_rows == (case[2] or case[3] > MOST_POOLED_COLUMNS)


@pytest.mark.parametrize("labelled", [False, True])
def test_forward_mode_and_second_derivatives(ranks, labelled):
    shared, own = other_derivatives(slice(None), labelled)
    for results in ranks:
        assert_near(results[labelled][0], shared, 1e-10)
    parts = zip(*(results[labelled][1] for results in ranks), strict=True)
    # As first derivatives are, they are doubled for DistributedDataParallel to halve.
    assert_near([torch.cat(each, -2) / 2 for each in parts], own, 1e-10)


def test_a_large_mean_and_a_nan_on_one_rank(ranks):
    expected = value_and_gradient(FisherLoss(normalize=False), edge_views()[:, 0].double())
    for rank, results in enumerate(ranks):
        loss, gradient = results["batch"]
        assert_near((loss[0], gradient[:, 0] / 2), (expected[0], expected[1][:, rank::2]), 1e-6)
        assert loss[1].isnan()
        assert results["negative"].isnan()
        assert gradient[:, 1].isnan().all()


def test_a_monitor_scores_the_rows_of_all_ranks(ranks):
    expected = monitored([edge_views()[:, 1].nan_to_num(1000)], gather=False)
    for results in ranks:
        for found in results["monitors"]:
            assert found == {name: pytest.approx(value) for name, value in expected.items()}


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_float32(ranks, objective):
    loss, gradient = in_float32(slice(None), objective, dtype=torch.float64)
    assert torch.equal(*(results[objective][0] for results in ranks))
    joined = torch.cat([results[objective][1] for results in ranks], -2) / 2
    assert_near((ranks[0][objective][0], joined), (loss, gradient), 1e-5)


def test_a_step_is_three_native_operators_and_one_collective(ranks, native_cpu):
    steps = "pooled_loss_and_gradient", "moments", "pencil_loss_and_gradient", "moments_backward"
    expected = {"fcl::_grouped_loss", "c10d::alltoall_base_", *(f"fcl::_{step}" for step in steps)}
    assert ranks[0]["operators"] == ranks[1]["operators"] == expected


def test_it_compiles_to_one_graph(ranks):
    for results in ranks:
        assert_near(*results["compiled"], 1e-12)


def test_what_the_error_about_dtensors_advises(ranks):
    for results in ranks:
        assert_near(results["DTensor"], [FisherLoss()(*random_views(12, 4))] * 2, 1e-12)


def test_without_gathering_the_rank_does_not_matter(ranks):
    for results in ranks:
        assert_near(results["ungathered"], step(slice(None), 2, False), 1e-12)


def test_gathering_without_a_process_group():
    assert_near(step(slice(None), 2, False, gather=True), step(slice(None), 2, False), 0)


if __name__ == "__main__":
    run_rank(int(sys.argv[3]), sys.argv[1], sys.argv[2] == "True")
