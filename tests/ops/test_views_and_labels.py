"""Many views and labels meet the standards of two views, in every form of the problem."""

import pytest
import torch
from baselines import shared
from hypothesis import given
from hypothesis import strategies as st
from views import (
    OBJECTIVES,
    assert_identical,
    assert_near,
    grouped,
    relative_error,
    value_and_gradient,
)

from fcl_ext import FisherLoss
from fcl_ext.ops import reference

ULPS = 4 * torch.finfo(torch.float32).eps


def fused(views, labels, *options):
    labels = labels if labels is None else labels.to(views.device)
    return value_and_gradient(FisherLoss(*options), views, labels=labels)


def defined(views, labels, *options, **form):
    return value_and_gradient(
        lambda *z: reference.grouped_loss(z, labels, *options, **form), views.cpu()
    )


@shared
def problems_with_errors(count, classes, shape, kind, options):
    """Twelve problems in float32, each with its true result and plain PyTorch's errors."""
    problems = []
    for seed in range(12):
        views, labels = grouped(count, *shape, classes=classes, seed=seed, **kind)
        views = views.float()
        truth = defined(views.double(), labels, *options)
        found = defined(views, labels, *options, row_span=False)
        problems.append((views, labels, truth, list(map(relative_error, found, truth))))
    return problems


@shared
def many_rows_and_their_result(count, classes, shape, options):
    views, labels = grouped(count, *shape, classes=classes)
    return views.float(), labels, defined(views.float().double(), labels, *options)


def large(*case):
    return pytest.param(*case, marks=pytest.mark.large)


# Views, classes and shape: more classes than columns, fewer, and more columns than rows.
CASES = [(3, None, (20, 7)), (4, None, (2, 9, 20)), (3, None, (7, 50)), (17, None, (3, 5))]
CASES += [(1, 12, (70, 6)), (1, 3, (2, 41, 16)), (1, 4, (15, 40)), (2, 3, (9, 33)), (3, 5, (30, 8))]
CASES += [large(1, 5, (300, 200)), large(6, None, (64, 128)), large(3, None, (200, 1100))]


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(("count", "classes", "shape"), CASES, ids=str)
def test_agrees_with_the_reference(device, count, classes, shape, objective):
    views, labels = grouped(count, *shape, classes=classes)
    options = 0.01, 1.0, objective
    assert_near(fused(views.to(device), labels, *options), defined(views, labels, *options), 1e-8)


@given(
    count=st.integers(1, 5),
    classes=st.sampled_from([None, 2, 5, 100]),
    shape=st.tuples(st.integers(2, 24), st.integers(2, 40)),
    options=st.tuples(
        st.sampled_from([1e-3, 0.1, 1e4]),
        st.sampled_from([1e-30, 3.0, float("inf")]),
        st.sampled_from(OBJECTIVES),
        st.booleans(),
        st.booleans(),
    ),
)
def test_any_shape_and_options(device, count, classes, shape, options):
    views, labels = grouped(count + (classes is None), *shape, classes=classes)
    assert_near(fused(views.to(device), labels, *options), defined(views, labels, *options), 1e-8)


@pytest.mark.parametrize("normalize", [True, False])
@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("kind", [{}, {"spread": 0.05}, {"rank": 6}], ids=str)
@pytest.mark.parametrize(
    ("count", "classes", "shape"),
    [(4, None, (16, 12)), (3, None, (8, 40)), (1, 4, (48, 12)), (1, 5, (16, 40))],
    ids=str,
)
def test_error_is_within_three_times_plain_pytorch(
    device, count, classes, shape, kind, objective, normalize
):
    options, ours, plain = (1e-3, 1.0, objective, normalize), [], []
    for views, labels, truth, errors in problems_with_errors(count, classes, shape, kind, options):
        ours.append(list(map(relative_error, fused(views.to(device), labels, *options), truth)))
        plain.append(errors)
    ours, plain = (torch.tensor(errors).square().mean(0).sqrt() for errors in (ours, plain))
    if objective == "margin":
        # Its value's error is nearly all the worst seed's, so one draw, which may be lucky.
        plain[0] = plain.max()
    assert (ours <= 3 * plain + ULPS).all(), f"{ours} against {plain}"


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(("count", "classes"), [(3, None), (1, 4)])
@pytest.mark.parametrize("shape", [(30, 6), (8, 40)], ids=str)
@pytest.mark.parametrize(
    ("scale", "shift", "normalize"), [(1, 1e3, False), (1e-5, 0, False), (1e25, 0, True)]
)
def test_any_scale_and_mean(device, count, classes, shape, objective, scale, shift, normalize):
    views, labels = grouped(count, *shape, classes=classes)
    views, options = (scale * views + shift).float(), (0.1, 1e9, objective, normalize)
    expected = defined(views.double(), labels, *options)
    assert_near(fused(views.to(device), labels, *options), expected, 1e-4)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(("count", "classes"), [(3, None), (1, 4)])
@pytest.mark.parametrize("shape", [(30, 6), (8, 40)], ids=str)
def test_a_row_of_zeros_and_a_problem_with_a_nan(device, count, classes, shape, objective):
    views, labels = grouped(count, 2, *shape, classes=classes)
    views[0, :, 3] = 0
    expected = defined(views[:, 0], labels, 0.01, 1.0, objective)
    views[-1, 1, 5, 2] = torch.nan
    loss, gradient = fused(views.to(device), labels, 0.01, 1.0, objective)
    assert_near((loss[0], gradient[:, 0]), expected, 1e-8)
    assert not gradient[0, 0, 3].any()
    assert loss[1].isnan()
    assert gradient[:, 1].isnan().all()


@pytest.mark.large
@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize(
    ("count", "classes", "shape"), [(1, 10, (140_000, 32)), (3, None, (45_000, 32))], ids=str
)
def test_rows_too_many_to_copy(device, count, classes, shape, objective):
    options = 0.01, 1e9, objective
    views, labels, expected = many_rows_and_their_result(count, classes, shape, options)
    assert_near(fused(views.to(device), labels, *options), expected, 2e-5)


@pytest.mark.large
def test_labels_that_mean_nothing_keep_the_digits_of_their_tiny_loss(device):
    views, labels = grouped(1, 50_000, 8)[0].float(), torch.arange(50_000) % 10
    assert_near(fused(views.to(device), labels), defined(views.double(), labels), 2e-5)


@pytest.mark.large
@pytest.mark.parametrize(
    ("count", "classes", "shape"), [(6, None, (256, 128)), (1, 100, (4096, 128))], ids=str
)
def test_the_bits_do_not_depend_on_the_threads(
    native_cpu, on_each_thread_count, count, classes, shape
):
    views, labels = grouped(count, *shape, classes=classes)
    results = on_each_thread_count(fused, views.float(), labels)
    assert_identical(results[1:], [results[0]] * 2)


def test_vmap_over_views_and_labels(device):
    views, _ = grouped(2, 3, 10, 4)
    views, labels = views.to(device), torch.randint(3, (3, 10), device=device)

    def loss(z, y):
        return FisherLoss()(*z, labels=y)

    gradient, value = torch.vmap(torch.func.grad_and_value(loss), (1, 0))(views, labels)
    for i in range(3):
        assert_near((value[i], gradient[i]), defined(views[:, i], labels[i].cpu()), 1e-9)
