from functools import cache

import numpy as np
import pytest
import torch
from contrast import reference
from torch.testing import assert_close

ccpca = torch.ops.fcl.ccpca
SCALINGS = ["pooled", "separate", "none"]


@pytest.fixture(params=["one call", "steps", "device"])
def route(request):
    """The three ways through the operator, which must agree."""
    if request.param != "one call":
        request.getfixturevalue("in_steps")
        request.getfixturevalue("small_chunks")
    if request.param == "device":
        request.getfixturevalue("device_route")


def cluster_and_rest(size, rest, d, dtype=torch.float64):
    mixing = torch.eye(d) + torch.randn(d, d) / d**0.5
    rows = torch.randn(size + rest, d, dtype=dtype) @ mixing.to(dtype) * (0.5 + torch.rand(d))
    rows[:size] += torch.randn(d) * 2 / d**0.5
    return rows[:size], rows[size:]


@pytest.mark.parametrize(
    ("scaling", "best", "alphas", "overlaps"),
    [
        ("pooled", [36, 24, 33], [6.9519, 1.6238, 4.8329], [2, 2, 1]),
        ("separate", [34, 23, 26], [5.4556, 1.4384, 2.0691], [0, 7, 1]),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_wine(scaling, best, alphas, overlaps, dtype, wine, grid, route, device):
    x, y = torch.tensor(wine[0], dtype=dtype, device=device), torch.tensor(wine[1], device=device)
    for cluster in range(3):
        index, overlap, *_ = ccpca(x[y == cluster], x[y != cluster], grid, scaling=scaling)
        assert index.device.type == device
        assert (index, overlap[index]) == (best[cluster], overlaps[cluster])
        assert grid[int(index)] == pytest.approx(alphas[cluster], abs=1e-4)


@cache
def solved(shape, scaling):
    """Arguments and the reference's results, which all routes share."""
    alphas = torch.tensor([0, 0.1, 0.4, 1, 3, 10], dtype=torch.float64)
    arguments = *cluster_and_rest(*shape), alphas, 0.5, scaling
    return arguments, reference.ccpca(*arguments)


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize(
    "shape", [(1, 2, 1), (1, 30, 3), (70, 130, 10), (300, 1500, 17), (6, 10, 128), (60, 150, 270)]
)
def test_equals_the_reference(shape, scaling, route):
    arguments, expected = solved(shape, scaling)
    assert_close(ccpca(*arguments), expected)


@pytest.mark.parametrize("d", [6, 32], ids=["projected twice", "projections kept"])
@pytest.mark.parametrize("count", [1, 7, 8, 9, 41, 130])
def test_any_number_of_alphas(count, d):
    arguments = *cluster_and_rest(50, 190, d), torch.linspace(0, 5, count, dtype=torch.float64)
    assert_close(ccpca(*arguments), reference.ccpca(*arguments))


@pytest.mark.parametrize("shape", [(20_000, 50_000, 10), (300, 700, 100), (20, 30, 400)])
def test_float32_is_as_accurate_as_plain_pytorch(shape, grid):
    target, rest = (each + 100 for each in cluster_and_rest(*shape, torch.float32))
    exact = reference.ccpca(target.double(), rest.double(), grid[::3])
    ours, plain = ccpca(target, rest, grid[::3]), reference.ccpca(target, rest, grid[::3])
    for index in 2, 3, 4:
        error, plain_error = ((each[index] - exact[index]).abs().max() for each in (ours, plain))
        assert error <= 3 * plain_error
    assert (ours[1] - exact[1]).abs().max() <= 2 + exact[1].max() / 2000


def test_a_shifted_feature_comes_first(grid):
    rows = torch.randn(1000, 10)
    rows[:200, 6] -= 10
    best, overlap, _, components, _ = ccpca(rows[:200], rows[200:], grid)
    assert components[best].abs().argmax() == 6
    assert components[best, 6] < 0
    assert overlap[best] < overlap[0]


@pytest.mark.parametrize("scaling", SCALINGS)
@pytest.mark.parametrize("d", [9, 200])
def test_constant_columns(d, scaling, grid, route):
    target, rest = cluster_and_rest(20, 30, d)
    target[:, 2] = rest[:, 2] = 0.1
    rest[:, 5] = 1e6 / 3
    results = ccpca(target, rest, 100 * grid[::3], scaling=scaling)
    assert (results[3][:, 2] == 0).all()
    if scaling != "none":  # Unscaled, column 5 leaves the others no digits to compare.
        assert_close(results, reference.ccpca(target, rest, 100 * grid[::3], scaling=scaling))


@pytest.mark.parametrize("d", [3, 100])
def test_a_constant_table(d, grid, route):
    best, overlap, *others = ccpca(torch.ones(4, d), torch.ones(6, d), grid)
    assert best == 0
    assert (overlap == 4).all()
    assert not any(each.any() for each in others)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_projection_without_spread_is_never_chosen(dtype, route):
    # At a large α only the difference of two equal columns escapes a negative eigenvalue.
    target, rest = (each[:, [0, 1, 2, 2]] for each in cluster_and_rest(30, 60, 3, dtype))
    best, overlap, variance, _, _ = ccpca(target, rest, torch.tensor([0, 1000.0]), gamma=0)
    assert (best, overlap[1], variance[1]) == (0, 30, 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("copies", [1, 7])
@pytest.mark.parametrize("d", [5, 150, 400])
def test_a_cluster_of_equal_rows_has_no_variance_to_lose(d, copies, dtype, grid, route):
    target, rest = cluster_and_rest(1, 200, d, dtype)
    best, overlap, variance, _, _ = ccpca(target.expand(copies, d) + 50, rest + 50, grid[::8])
    assert not variance.any()
    assert best == overlap.argmin()


def test_gamma_limits_the_choice(wine, grid):
    x, y = map(torch.tensor, wine)
    best, overlap, *_ = ccpca(x[y == 1], x[y != 1], grid, gamma=0)
    assert best == overlap.argmin()
    assert ccpca(x[y == 1], x[y != 1], grid, gamma=100)[0] == 0


@pytest.mark.parametrize("size", [1e-25, 1e25])
def test_float32_columns_too_small_or_large_to_square(size, grid):
    target, rest = cluster_and_rest(50, 80, 5, torch.float32)
    units = torch.tensor([1, size, 1, 1, size])
    assert_close(
        ccpca(target * units, rest * units, grid), ccpca(target, rest, grid), atol=1e-4, rtol=0
    )


def test_an_outlier_makes_axes_take_turns(monkeypatch, grid, route):
    monkeypatch.setattr("fcl_ext.contrast._sweep.footprint.MOST_BINS", 300)
    target, rest = cluster_and_rest(500, 1500, 4)
    rest[0] *= 1e3
    assert_close(ccpca(target, rest, grid), reference.ccpca(target, rest, grid))


@pytest.mark.parametrize(
    "shape", [(9000, 40_000, 10), (400, 900, 100), (300, 400, 330), (40, 50, 600)]
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_same_bits_for_any_thread_count(shape, dtype, grid, set_threads):
    target, rest = cluster_and_rest(*shape, dtype)
    set_threads(1)
    expected = ccpca(target, rest, grid[::2])
    for threads in 2, 3, 7:
        set_threads(threads)
        assert_close(ccpca(target, rest, grid[::2]), expected, rtol=0, atol=0)


def test_strides_integers_and_gradients_leave_the_input_alone(grid, route):
    target, rest = ((each * 50).long() for each in cluster_and_rest(40, 60, 12))
    expected = ccpca(target.double(), rest.double(), grid)
    assert_close(ccpca(target, rest, grid), expected)
    columns_first, spaced = target.double().T.contiguous().T, rest.double().repeat_interleave(2, 0)
    results = ccpca(columns_first.requires_grad_(), spaced[::2], grid)
    assert_close(results, expected)
    assert not any(each.requires_grad for each in results)
    assert torch.equal(columns_first, target.double())


def test_registration(grid, route):
    target, rest = cluster_and_rest(10, 20, 4, torch.float32)
    torch.library.opcheck(ccpca.default, (target, rest, grid, 0.5, "separate"))


ROWS, ONE = torch.arange(12.0).view(4, 3) ** 2, torch.ones(1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((ROWS, ROWS[:, :2], ONE), r"\[4, 3\] and \[4, 2\]"),
        ((ROWS[0], ROWS, ONE), "shapes"),
        ((ROWS[:, :0], ROWS[:, :0], ONE), "d at least 1"),
        ((ROWS, ROWS, ONE[:0]), "q at least 1"),
        ((ROWS, ROWS, ONE, np.nan), "gamma"),
        ((ROWS[:0], ROWS, ONE), "they have 0 and 4"),
        ((ROWS, ROWS[:1], ONE), "they have 4 and 1"),
        ((ROWS, ROWS, ONE[0]), "alphas must have shape"),
        ((ROWS, ROWS, ONE * np.nan), "alphas must be finite"),
        ((ROWS, ROWS, ONE, -1.0), "gamma"),
        ((ROWS, ROWS, ONE, 0.5, "z"), "pooled, separate, none, but got 'z'"),
        ((ROWS.where(ROWS != 16, np.nan), ROWS, ONE), "column 1 .* holds NaN"),
        ((ROWS, ROWS.where(ROWS != 25, np.inf), ONE), "column 2 .* infinity"),
    ],
)
def test_bad_arguments(arguments, message, route):
    with pytest.raises(ValueError, match=message):
        ccpca(*arguments)


@pytest.mark.parametrize("position", range(3))
@pytest.mark.parametrize("spoil", [torch.Tensor.to_sparse, torch.Tensor.cfloat])
def test_sparse_and_complex_tensors_are_refused(spoil, position):
    arguments = [ROWS, ROWS, ONE]
    arguments[position] = spoil(arguments[position])
    with pytest.raises(TypeError, match="dense and real"):
        ccpca(*arguments)
