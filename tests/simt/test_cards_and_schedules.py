"""Results depend neither on the order in which threads run nor on the size of the card."""

import pytest
import torch
from operator_calls import CALLS, FISHER, run
from simt.plugin import Order
from views import (
    OBJECTIVES,
    assert_identical,
    assert_near,
    low_rank_views,
    random_views,
    value_and_gradient,
)

from fcl_ext import FisherLoss, reference
from fcl_ext.ops import library

TALL_AND_WIDE = [(name, 70, 21) for name in CALLS]
# The rows of three views all count towards the order.
TALL_AND_WIDE += [(name, 7 if name in ("three views", "top") else 21, 70) for name in FISHER]


@pytest.mark.parametrize(("name", "n", "d"), TALL_AND_WIDE)
def test_every_order_gives_the_same_bits(machine, name, n, d):
    views, results = random_views(n, d, dtype=torch.float32), []
    for order in (Order.FORWARD, Order.BACKWARD, Order.SHUFFLED):
        machine.order = order
        results.append(run(name, views))
    assert_identical(results[1:], results[:-1])


# Small cards stand in for large matrices: these keep none, one and two squares of this order in
# shared memory, with panels of 4 to 32 rows.
@pytest.mark.parametrize("kilobytes", [10, 15, 20])
@pytest.mark.parametrize(("name", "n", "d"), TALL_AND_WIDE)
def test_squares_that_leave_shared_memory(machine, name, n, d, kilobytes):
    machine.shared_bytes = kilobytes << 10
    views = random_views(2, n, d)
    assert_near(run(name, views), run(name, views, reference), 1e-10)


@pytest.mark.parametrize("kilobytes", [64, 99, 163], ids=["sm_75", "sm_86", "sm_80"])
def test_the_papers_size_on_smaller_cards(machine, kilobytes):
    machine.shared_bytes = kilobytes << 10
    views = random_views(128, 128, dtype=torch.float32)
    assert_near(run("logdet", views), run("logdet", views.double(), reference), 1e-5)


def test_the_largest_order_fits_the_smallest_card(machine):
    machine.shared_bytes = 64 << 10
    views = random_views(256, 256)
    # A float32 problem of this order can be solved again in float64.
    options = True, 0.01, 1.0, OBJECTIVES.index("logdet"), True, None, True
    loss, gradient = torch.ops.fcl._loss_and_gradient(list(views), None, None, *options)
    assert_near((loss, gradient), value_and_gradient(reference.fisher_loss, views), 1e-10)


def test_a_card_too_small_is_named(machine):
    machine.shared_bytes = 1000
    with pytest.raises(RuntimeError, match="only 1000 bytes of shared memory"):
        run("logdet", random_views(20, 20))


@pytest.mark.parametrize("name", CALLS)
def test_more_problems_than_blocks(machine, name):
    machine.multiprocessors = 1
    views = random_views(40, 7, 3)
    assert_near(run(name, views), run(name, views, reference), 1e-10)


def test_a_batch_that_goes_in_rounds(machine):
    machine.multiprocessors = 1
    views, before = random_views(110, 32, 32), machine.launches
    losses = torch.ops.fcl.fisher_loss(*views)
    assert machine.launches - before == 4
    assert_near(losses, reference.fisher_loss(*views), 1e-10)


@pytest.mark.parametrize("shape", [(9, 5), (5, 9)], ids=str)
def test_more_retries_than_blocks(machine, shape):
    machine.multiprocessors = 1
    views = torch.stack([300 * low_rank_views(*shape, 2, seed=seed) for seed in range(40)], 1)
    views = views.float()
    assert_near(run("spectrum", views), run("spectrum", views.double()), 1e-7)


@pytest.mark.parametrize(
    ("count", "labelled", "shape", "options", "launches"),
    [
        (2, False, (3, 100, 8), {}, 4),
        (2, False, (100, 8), {"objective": "margin"}, 5),
        (2, False, (8, 100), {}, 7),
        (2, False, (300, 8), {}, 5),  # The parts are merged.
        (2, False, (100, 8), {"reg": 1e-4}, 7),  # Float32 may fail.
        (3, False, (30, 8), {}, 6),
        (1, True, (100, 8), {}, 6),
    ],
    ids=str,
)
def test_launches_forward_and_backward(machine, count, labelled, shape, options, launches):
    views = random_views(2, *shape, dtype=torch.bfloat16).flatten(0, 1)[:count]
    labels, before = torch.arange(shape[-2]) % 5 if labelled else None, machine.launches
    value_and_gradient(FisherLoss(**options), views, labels=labels)
    assert machine.launches - before == launches


@pytest.mark.parametrize(
    ("kilobytes", "order"), [(64, 104), (99, 140), (227, 220)], ids=["T4", "RTX 4090", "H100"]
)
def test_the_last_order_that_stays_in_shared_memory(emulator, machine, kilobytes, order):
    machine.shared_bytes = kilobytes << 10
    reach = library.probe(emulator)
    assert reach.float64 < reach.float32 == order
    machine.shared_bytes = 1000
    assert "only 1000 bytes" in library.probe(emulator)
