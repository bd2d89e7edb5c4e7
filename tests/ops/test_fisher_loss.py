"""Values and gradients of the loss and the spectrum."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from views import OBJECTIVES, assert_identical, assert_near, random_views, value_and_gradient

from fcl_ext import reference

fisher_loss = torch.ops.fcl.fisher_loss
fisher_spectrum = torch.ops.fcl.fisher_spectrum

sizes = {"n": st.integers(2, 40), "d": st.integers(2, 40), "seed": st.integers(0, 999)}
objectives = st.sampled_from(OBJECTIVES)


def large(*shape):
    return pytest.param(shape, marks=pytest.mark.large, id=str(shape))


# Both sides of the vector widths, the tiles, the depth block and the switch to the row span.
SHAPES = [(2, 1), (2, 5), (3, 2), (33, 17), (16, 24), (16, 25), (12, 300), (300, 9), (2, 3, 9, 4)]
SHAPES += [large(128, 128), large(128, 193), large(1030, 129), large(70, 2049), large(420, 400)]


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_loss_agrees_with_the_reference(device, shape, objective):
    views = random_views(*shape, device=device)
    options = {"objective": objective, "normalize": shape[-1] > 1}
    expected = value_and_gradient(reference.fisher_loss, views, **options)
    assert_near(value_and_gradient(fisher_loss, views, **options), expected, 1e-8)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_spectrum_agrees_with_the_reference(device, shape):
    views = random_views(*shape, device=device)
    expected = value_and_gradient(reference.fisher_spectrum, views, normalize=False)
    assert_near(value_and_gradient(fisher_spectrum, views, normalize=False), expected, 1e-8)


@given(
    **sizes,
    batch=st.sampled_from([(), (1,), (3,)]),
    reg=st.sampled_from([1e-3, 0.1, 1e4]),
    margin=st.sampled_from([1e-30, 0.1, 3.0, float("inf")]),
    objective=objectives,
    normalize=st.booleans(),
    average=st.booleans(),
)
def test_any_shape_and_options(
    device, batch, n, d, seed, reg, margin, objective, normalize, average
):
    views = random_views(*batch, n, d, device=device, seed=seed)
    options = (reg, margin, objective, normalize, average)
    expected = value_and_gradient(reference.fisher_loss, views, *options)
    assert_near(value_and_gradient(fisher_loss, views, *options), expected, 1e-8)


def margin_holding(values, inside):
    edge = values[inside - 1 : inside + 1].mean() + 1e-6
    return {"objective": "margin", "margin": (edge - values[0]).item()}


@pytest.mark.parametrize("shape", [(40, 20), (24, 20), (20, 21), (21, 60)], ids=str)
@pytest.mark.parametrize("inside", [1, 9, 13, 14, 18, 19])
def test_any_number_of_eigenvalues_inside_the_margin(device, shape, inside):
    views = random_views(*shape, device=device)
    values = reference.fisher_spectrum(*views)
    options = margin_holding(values, inside)
    loss, gradient = value_and_gradient(fisher_loss, views, **options)
    assert_near(loss, -values[:inside].mean(), 1e-8)
    assert_near(gradient, value_and_gradient(reference.fisher_loss, views, **options)[1], 1e-8)


@given(**sizes, objective=objectives)
def test_invariances(device, n, d, seed, objective):
    views = random_views(n, d, device=device, seed=seed)

    def solve(z):
        return value_and_gradient(fisher_loss, z, 0.01, 1.0, objective, False)

    loss, gradient = solve(views)
    order = torch.randperm(n, generator=torch.Generator().manual_seed(seed))
    rotation = torch.linalg.qr(random_views(d, d, device=device, seed=seed)[1]).Q
    assert_near(solve(views[:, order]), (loss, gradient[:, order]), 1e-8)
    assert_near(solve(views.flip(0)), (loss, gradient.flip(0)), 1e-8)
    assert_near(solve(views @ rotation), (loss, gradient @ rotation), 1e-8)
    assert_near(solve(views + 7 * rotation[0]), (loss, gradient), 1e-8)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("shape", [(7, 3), (4, 7)], ids=str)
def test_gradcheck(device, shape, objective, normalize):
    views = random_views(*shape, device=device)
    values = fisher_spectrum(*views, 0.1, normalize)
    margin = (values[1:3].mean() - values[0]).item()  # As far from an edge as it can be.
    inputs = tuple(view.clone().requires_grad_() for view in views)
    assert torch.autograd.gradcheck(
        lambda *z: fisher_loss(*z, 0.1, margin, objective, normalize), inputs
    )


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_the_value_does_not_depend_on_wanting_a_gradient(device, objective):
    views = random_views(30, 20, dtype=torch.float32, device=device)
    loss, _ = value_and_gradient(fisher_loss, views, objective=objective)
    assert_near(fisher_loss(*views, objective=objective), loss, 1e-6)


def test_one_view_may_be_a_constant(device):
    views = random_views(12, 5, device=device)
    second = views[1].clone().requires_grad_()
    fisher_loss(views[0], second).backward()
    assert_identical(second.grad, value_and_gradient(fisher_loss, views)[1][1])


@pytest.mark.parametrize("objective", OBJECTIVES)
def test_no_ridge(device, objective):
    views = random_views(20, 6, device=device)
    expected = value_and_gradient(reference.fisher_loss, views, 0.0, objective=objective)
    assert_near(value_and_gradient(fisher_loss, views, 0.0, objective=objective), expected, 1e-8)


def test_an_empty_batch(device):
    views = random_views(0, 5, 3, device=device)
    loss, gradient = value_and_gradient(fisher_loss, views)
    assert (loss.shape, gradient.shape) == ((0,), (2, 0, 5, 3))
    assert fisher_spectrum(*views).shape == (0, 3)


@pytest.mark.large
@pytest.mark.parametrize("objective", ["margin", "logdet"])
@pytest.mark.parametrize("shape", [(1024, 128), (128, 2048), (7, 64, 32), (420, 400)], ids=str)
def test_the_bits_do_not_depend_on_the_threads(native_cpu, on_each_thread_count, shape, objective):
    views = random_views(*shape, dtype=torch.float32)
    first, *others = on_each_thread_count(
        value_and_gradient, fisher_loss, views, objective=objective
    )
    assert_identical(others, [first] * 2)


@pytest.mark.large
@pytest.mark.parametrize("rows", [150, 300])
@pytest.mark.parametrize("inside", [20, 80, 100, 127, 128])
def test_a_margin_whose_gradient_is_begun_beside_its_eigensolve(
    native_cpu, on_each_thread_count, rows, inside
):
    views = random_views(rows, 128)
    options = margin_holding(reference.fisher_spectrum(*views), inside)
    first, *others = on_each_thread_count(value_and_gradient, fisher_loss, views, **options)
    assert_identical(others, [first] * 2)
    assert_near(first, value_and_gradient(reference.fisher_loss, views, **options), 1e-8)
