"""Which route serves what, as in the table of docs/contrast-methods.md."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import sparse

from fcl_ext import CCPCA
from fcl_ext._common import memory
from fcl_ext.contrast._inputs import as_rows
from fcl_ext.contrast._sweep.plan import for_refits, matrix_solver, plan_fit
from fcl_ext.contrast._sweep.rows import GroupedRows


@pytest.fixture(autouse=True)
def _memory_of_16_gib(monkeypatch):
    monkeypatch.setattr(memory, "available_bytes", lambda: 16 * 2**30)


def dense(rows, features, dtype=np.float32):
    """It takes no memory, and a fit that read it would refuse its NaN."""
    return np.broadcast_to(dtype(np.nan), (rows, features))


def route(rows, method="ccpca", scaling="pooled", clusters=3):
    groups = 2 if method == "cpca" else clusters + 1
    found = plan_fit(GroupedRows.of([rows], groups=groups), method, scaling, alphas=40)
    return found.representation.name, found.solver.name


@pytest.mark.parametrize(
    ("table", "options", "expected"),
    [
        (dense(178, 13), {}, ("COVARIANCES", "ONE_CALL")),
        (dense(178, 13), {"method": "cpca"}, ("COVARIANCES", "MATRICES")),
        (dense(70_000, 784), {}, ("COVARIANCES", "MATRICES")),
        (dense(300, 20_000), {}, ("SPAN", "MATRICES")),
        (dense(50, 100), {}, ("SPAN", "MATRICES")),
        (dense(50, 100), {"scaling": "separate"}, ("COVARIANCES", "ONE_CALL")),
        (dense(50, 100), {"scaling": "separate", "method": "cpca"}, ("SPAN", "MATRICES")),
        (sparse.csr_array((50_000, 1000)), {}, ("COVARIANCES", "MATRICES")),
        (sparse.csr_array((50_000, 1001)), {}, ("ROWS", "ITERATION")),
        (sparse.csr_array((50, 1001)), {"method": "cpca"}, ("ROWS", "ITERATION")),
        (dense(60_000, 4000), {}, ("COVARIANCES", "MATRICES")),
        (dense(60_000, 4000), {"clusters": 200}, ("ROWS", "ITERATION")),
    ],
)
def test_the_route(table, options, expected):
    assert route(as_rows(table, "X"), **options) == expected


@pytest.mark.parametrize(
    ("shape", "representation", "is_rough"),
    [((399, 1100), "SPAN", False), ((400, 1100), "SPAN", True), ((600, 1100), "ROWS", True)],
)
def test_a_large_refit_is_rough_and_in_float32(shape, representation, is_rough):
    rows = GroupedRows.of(
        [for_refits(as_rows(np.random.default_rng(0).random(shape), "X"), "none")]
    )
    found = plan_fit(rows, "cpca", "none")
    assert (found.representation.name, found.is_rough) == (representation, is_rough)
    assert found.precision == (torch.float32 if is_rough else torch.float64)


@pytest.mark.parametrize(
    ("order", "alphas", "k", "expected"),
    [
        (784, np.linspace(0, 10, 40), 1, "factorisation"),
        (2000, np.linspace(0, 10, 40), 1, "iteration"),
        (2000, np.linspace(0, 1000, 40), 1, "factorisation"),
        (2000, np.ones(1), 1, "factorisation"),
        (2000, np.ones(1), 2, "deflation"),
        (1000, np.ones(1), 2, "factorisation"),
        (2000, np.ones(1), 5, "factorisation"),
    ],
)
def test_the_solver_of_formed_matrices(order, alphas, k, expected):
    assert matrix_solver(order, alphas, k) == expected


def test_covariances_that_cannot_fit_are_refused_before_a_row_is_read():
    with pytest.raises(ValueError, match=r"1,000 features for each of 2,001 groups needs about"):
        CCPCA().fit(dense(20_000, 1_000), np.arange(20_000) % 2000)


@pytest.mark.parametrize("scaling", ["pooled", "separate"])
def test_dense_rows_whose_covariances_cannot_fit_are_passed_over(monkeypatch, request, scaling):
    x, y = np.random.default_rng(0).normal(size=(90, 40)), np.arange(90) % 3
    x[y == 0, :10] += 2
    x.flags.writeable = False
    expected = CCPCA(alphas=[0, 1], scaling=scaling).fit(x, y)
    request.getfixturevalue("no_room_for_matrices")
    model = CCPCA(alphas=[0, 1], scaling=scaling).fit(x, y)
    assert not model._has_covariances
    assert_allclose(model.path_components_, expected.path_components_, atol=1e-5)

    monkeypatch.setattr("fcl_ext.contrast._operators.fits_one_call", lambda *_: False)
    parts = map(torch.tensor, (x[y == 0], x[y != 0], model.path_alphas_))
    _, overlap, _, components, _ = torch.ops.fcl.ccpca(*parts, scaling=scaling)
    assert overlap.tolist() == expected.path_overlap_[0].tolist()
    assert_allclose(components, expected.path_components_[0], atol=1e-5)
