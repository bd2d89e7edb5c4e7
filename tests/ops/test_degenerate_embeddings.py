"""Embeddings as training really produces them: too few, collapsed, tied or not finite."""

import pytest
import torch
from views import OBJECTIVES, assert_identical, assert_near, random_views, value_and_gradient

from fcl_ext import reference

fisher_loss = torch.ops.fcl.fisher_loss

pytestmark = pytest.mark.parametrize("objective", OBJECTIVES)
tall_and_wide = pytest.mark.parametrize("shape", [(24, 12), (12, 12), (10, 32)], ids=str)


def test_fewer_rows_than_columns(device, objective):
    views = random_views(16, 128, dtype=torch.float32, device=device)
    loss, gradient = value_and_gradient(fisher_loss, views, objective=objective)
    assert loss.isfinite()
    assert fisher_loss(*(views - 0.1 * gradient / gradient.norm()), objective=objective) < loss


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "spectrum", [[1, 1, 1, 1, 1], [0.5, 1, 1, 2, 2]], ids=["identity", "pairs"]
)
@pytest.mark.parametrize("rotated", [False, True])
def test_tied_eigenvalues(device, objective, spectrum, rotated, dtype):
    # Rows of ±e_i make S_W the identity and S_B diagonal.
    axes = torch.cat([torch.eye(5), -torch.eye(5)]).double()
    middle, half = axes * (2.5 * torch.tensor(spectrum).double()).sqrt(), axes * 2.5**0.5
    views = torch.stack([middle + half.roll(1, 0), middle - half.roll(1, 0)])
    if rotated:
        views = views @ torch.linalg.qr(random_views(5, 5)[0]).Q
    options = (0.0, 1.0, objective, False)
    assert_near(reference.fisher_spectrum(*views, 0.0, False), torch.tensor(spectrum), 1e-12)
    expected = value_and_gradient(reference.fisher_loss, views, *options)
    actual = value_and_gradient(fisher_loss, views.to(device, dtype), *options)
    assert_near(actual, expected, 100 * torch.finfo(dtype).eps)


@tall_and_wide
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("case", ["identical views", "identical rows", "zeros"])
def test_collapse_is_finite(device, objective, shape, case, normalize):
    views = random_views(*shape, dtype=torch.float32, device=device)
    source = {"identical views": views[0], "identical rows": views[0, 0], "zeros": 0 * views}
    views = source[case].expand_as(views)
    options = {"objective": objective, "normalize": normalize}
    loss, gradient = value_and_gradient(fisher_loss, views, **options)
    assert gradient.isfinite().all()
    expected = reference.fisher_loss(*views.double(), **options)
    assert loss.item() == pytest.approx(expected.item(), rel=1e-2, abs=1e-12)


@tall_and_wide
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("case", ["dead columns", "layer norm", "repeated row"])
def test_null_directions_do_not_stop_training(device, objective, shape, case, normalize, dtype):
    views = random_views(*shape, dtype=dtype, device=device)
    if case == "dead columns":
        views[..., 1::4] = 0
    elif case == "layer norm":
        views = torch.nn.functional.layer_norm(views, shape[-1:])
    else:
        views[:, 3] = views[:, 0]
    options = (1e-3, 1e-3, objective, normalize)
    expected = value_and_gradient(reference.fisher_loss, views.double(), *options)
    assert expected[1].norm() > 1e-6
    actual = value_and_gradient(fisher_loss, views, *options)
    assert_near(actual, expected, 1e-8 if dtype == torch.float64 else 2e-2)


@pytest.mark.parametrize("reg", [0.02, 0.002])
def test_a_layer_norm_under_a_large_ridge(device, objective, reg):
    views = random_views(100, 8, dtype=torch.float32, device=device)
    views = torch.nn.functional.layer_norm(views, (8,))
    options = (reg, 1e-3, objective, True)
    expected = value_and_gradient(reference.fisher_loss, views.double(), *options)
    assert_near(value_and_gradient(fisher_loss, views, *options), expected, 1e-3)


def test_a_row_of_zeros_gets_no_gradient(device, objective):
    views = random_views(12, 5, device=device)
    views[0, 0] = views[1, 7] = 0
    options = {"objective": objective, "normalize": True}
    loss, gradient = value_and_gradient(fisher_loss, views, **options)
    assert not gradient[0, 0].any()
    assert not gradient[1, 7].any()
    assert_near((loss, gradient), value_and_gradient(reference.fisher_loss, views, **options), 1e-8)


@tall_and_wide
@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("spoil", ["nan", "inf", "rank"])
def test_one_bad_problem_leaves_the_others_alone(device, objective, shape, spoil, normalize):
    views = random_views(3, *shape, dtype=torch.float32, device=device)
    options = {"objective": objective, "normalize": normalize}
    clean_loss, clean_gradient = value_and_gradient(fisher_loss, views, **options)
    if spoil == "rank":
        views[:, 1] = views[:, 1, :, :1].clone()
    else:
        views[1, 1, -1, 2] = float(spoil)
    loss, gradient = value_and_gradient(fisher_loss, views, **options)
    assert_identical((loss[::2], gradient[:, ::2]), (clean_loss[::2], clean_gradient[:, ::2]))
    spoiled = torch.cat([loss[1:2], gradient[:, 1].flatten()])
    assert (spoiled.isfinite() if spoil == "rank" else spoiled.isnan()).all()


@pytest.mark.parametrize("shape", [(21, 13), (9, 43)], ids=str)
def test_garbage_in_the_workspace(device, objective, shape):
    views = random_views(*shape, dtype=torch.float32, device=device)
    expected = value_and_gradient(fisher_loss, views, objective=objective)
    # Calls on NaN and on other sizes leave their values in the memory that is used again.
    for extra in range(4):
        garbage = torch.full((2, shape[0] + extra, shape[1] + extra), torch.nan, device=device)
        value_and_gradient(fisher_loss, garbage, objective=objective)
    assert_identical(value_and_gradient(fisher_loss, views, objective=objective), expected)
