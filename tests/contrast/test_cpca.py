import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from fcl_ext import CPCA
from fcl_ext.contrast._sweep.products import row_basis


def sets(n, m, d):
    rng = np.random.default_rng(0)
    return (rng.normal(size=(rows, d)) * rng.uniform(0.5, 3, d) + 5 for rows in (n, m))


def covariances(target, background, scaling="pooled"):
    first = 1 if scaling == "none" else target.std(axis=0)
    second = background.std(axis=0) if scaling == "separate" else first
    return np.cov((target / first).T), np.cov((background / second).T)


@pytest.mark.parametrize("scaling", ["pooled", "separate", "none"])
@pytest.mark.parametrize("alpha", [0, 2.0, 1000])
@pytest.mark.parametrize(("shape", "k"), [((80, 60, 9), 1), ((16, 16, 128), 4), ((3, 20, 90), 6)])
@pytest.mark.parametrize("on_device", [False, True])
def test_top_eigenpairs(shape, k, alpha, scaling, on_device, request):
    # The last shape has more components than positive eigenvalues: null vectors come next.
    if on_device:
        request.getfixturevalue("device_route")
    target, background = sets(*shape)
    model = CPCA(k, alpha=alpha, scaling=scaling).fit(target, background=background)
    first, second = covariances(target, background, scaling)
    contrast, u = first - alpha * second, model.components_
    tolerance = 1e-13 * np.linalg.norm(contrast, 2)
    assert_allclose(model.eigenvalues_, np.linalg.eigvalsh(contrast)[::-1][:k], 0, tolerance)
    assert_allclose(u @ contrast, model.eigenvalues_[:, None] * u, 0, tolerance)
    assert_allclose(u @ u.T, np.eye(k), atol=1e-13)
    assert (u.max(axis=1) >= -u.min(axis=1)).all()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_wide_table_with_repeated_and_nearly_repeated_rows(dtype):
    target, background = sets(20, 20, 300)
    target = np.concatenate([target, target, target + 1e-5 * background]).astype(dtype)
    model = CPCA(3, alpha=1).fit(target, background=background.astype(dtype))
    first, second = covariances(target.astype(float), background.astype(dtype).astype(float))
    contrast, u = first - second, model.components_
    tolerance = 32 * np.finfo(dtype).eps * np.linalg.norm(contrast, 2)
    assert_allclose(model.eigenvalues_, np.linalg.eigvalsh(contrast)[:-4:-1], 0, tolerance)
    assert_allclose(u @ contrast, model.eigenvalues_[:, None] * u, 0, tolerance)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("kind", ["normal", "ones", "sparse", "signs", "combinations"])
@pytest.mark.parametrize("distinct", [1, 3, 20])
def test_the_basis_of_dependent_rows(distinct, kind, dtype):
    for d in [*range(42, 59), 400, 1000]:
        normal = torch.randn(distinct, d, dtype=dtype)
        rows = {"ones": normal**0, "sparse": normal > 2, "signs": normal.sign()}.get(kind, normal)
        rows = rows.to(dtype)[torch.randint(distinct, (40,))]
        if kind == "combinations":
            rows = rows.cumsum(0)
        basis = row_basis(rows.numpy(), 2, rows.device).astype(float)
        rows, tolerance = rows.double().numpy(), 32 * torch.finfo(dtype).eps
        # NumPy's sums are pairwise; a matrix product of equal terms would err more than the basis.
        gram, coordinates = ((each[:, None] * basis).sum(axis=2) for each in (basis, rows))
        assert np.abs(gram - np.eye(42)).max() <= tolerance
        assert np.linalg.norm(coordinates @ basis - rows) <= tolerance * np.linalg.norm(rows)


def test_a_large_basis_and_its_products_come_in_short_calls(monkeypatch):
    target, background = sets(130, 130, 400)
    target[100:] = target[:30]
    expected = CPCA(alpha=2).fit(target, background=background)
    monkeypatch.setattr("fcl_ext.contrast._sweep.products._WORK_PER_CALL", 5e6)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        model = CPCA(alpha=2).fit(target, background=background)
    calls = [event.name for event in profile.events()]
    assert calls.count("fcl::_extend_basis") > 10 < calls.count("fcl::_row_products")
    assert_allclose(model.components_, expected.components_, atol=1e-10)
    for basis in model._pencils[0].basis, expected._pencils[0].basis:
        assert_allclose(basis @ basis.T, np.eye(262), atol=1e-14)


@pytest.mark.parametrize("shape", [(80, 2, 9), (12, 2, 100)])
def test_without_a_background_it_is_pca(shape):
    x, _ = sets(*shape)
    model, pca = CPCA(3, scaling="none").fit(x), PCA(3, svd_solver="full").fit(x)
    assert model.alpha_ == 0
    assert_allclose(model.eigenvalues_, pca.explained_variance_)
    assert_allclose(model.transform(x), pca.transform(x), atol=1e-10)


def test_one_component_has_the_greatest_generalised_eigenvalue_as_its_trace_ratio():
    target, background = sets(80, 60, 9)
    first, second = covariances(target, background)
    expected = scipy.linalg.eigvalsh(first, second + 1e-3 * np.eye(9))[-1]
    assert CPCA(1, alpha="trace_ratio").fit(target, background=background).alpha_ == pytest.approx(
        expected, 1e-9
    )


@pytest.mark.parametrize("shape", [(80, 60, 9), (80, 4, 9), (16, 16, 128)])
def test_the_trace_ratio_is_the_fixed_point(shape):
    target, background = sets(*shape)
    model = CPCA(3, alpha="trace_ratio").fit(target, background=background)
    assert model.eigenvalues_.sum() == pytest.approx(3 * 1e-3 * model.alpha_, 1e-6)


def hidden_groups():
    """Two groups in the last feature, beneath strong variation that the background shares."""
    rng = np.random.default_rng(0)
    target, background = rng.normal(size=(2, 400, 12)) * np.repeat([10, 3, 0.3], 4)
    groups = np.arange(400) % 2
    target[:, -1] += 3 * groups
    return target, background, groups


def test_the_default_finds_no_direction_that_the_background_only_happens_to_lack():
    target, background = np.random.default_rng(0).normal(size=(2, 30, 100))
    default, overfitted = (
        model.fit(target, background=background).background_variance_share_
        for model in (CPCA(), CPCA(alpha="trace_ratio"))
    )
    chosen = CPCA(alpha="auto").fit(target, background=background)
    assert_array_equal(default, chosen.background_variance_share_)
    assert (default > 1000 * overfitted).all()


def test_finds_groups_that_pca_misses():
    target, background, groups = hidden_groups()

    def correlation(**fit):
        projection = CPCA(1, scaling="none").fit_transform(target, **fit)[:, 0]
        return abs(np.corrcoef(projection, groups)[0, 1])

    assert correlation() < 0.2
    assert correlation(background=background) > 0.95


def test_representative_alphas_give_different_views():
    target, background, _ = hidden_groups()
    model = CPCA(1, scaling="none").fit(target, background=background)
    alphas = model.representative_alphas(3)
    views = model.path(alphas).components[:, 0]
    assert alphas[0] == 0
    assert len(alphas) == 3
    assert np.abs(np.triu(views @ views.T, 1)).max() < 0.7
    assert np.abs(views[:, -1]).max() > 0.95
    assert_array_equal(model.representative_alphas(3), alphas)
    assert_array_equal(model.representative_alphas(1), [0])
    assert_array_equal(CPCA().fit(target).representative_alphas(), [0])


@pytest.mark.parametrize("shape", [(80, 60, 9), (16, 16, 128)])
def test_a_new_alpha_equals_a_new_fit_and_the_path(shape):
    target, background = sets(*shape)
    model = CPCA().fit(target, background=background)
    path, before = model.path(), model.components_.copy()
    assert_allclose(path.alphas[[0, 1, -1]], [0, 0.1, 1000])
    for index in 0, 20:
        moved = model.with_alpha(path.alphas[index])
        fitted = CPCA(alpha=path.alphas[index]).fit(target, background=background)
        assert_array_equal(moved.transform(target), fitted.transform(target))
        assert_allclose(moved.components_, path.components[index], atol=1e-12)
    assert_array_equal(model.components_, before)


def test_inverse_transform():
    target, background = sets(80, 60, 9)
    full, part = (CPCA(k, alpha=1).fit(target, background=background) for k in (9, 2))
    assert_allclose(full.inverse_transform(full.transform(background)), background)
    projections = part.transform(target)
    assert_allclose(part.transform(part.inverse_transform(projections)), projections)
    with pytest.raises(ValueError, match="9 columns, but CPCA has 2"):
        part.inverse_transform(target)


@pytest.mark.parametrize("d", [3, 128])
def test_columns_constant_in_the_target_take_no_part(d):
    target, background = sets(16, 16, d)
    target[:, 1:] = 0.1
    model = CPCA(2).fit(target, background=background)
    assert_array_equal(model.components_, np.eye(2, d) * [[1], [0]])
    assert_allclose(model.inverse_transform(model.transform(target)), target)


def test_takes_its_background_through_a_pipeline():
    target, background = sets(80, 60, 9)
    piped = make_pipeline(CPCA()).fit_transform(target, cpca__background=background)
    assert_array_equal(piped, CPCA().fit(target, background=background).transform(target))


FRAME = pd.DataFrame(np.eye(3), columns=["a", "b", "c"])


@pytest.mark.parametrize(
    ("parameters", "background", "message"),
    [
        ({"n_components": 4}, None, "n_features = 3, but got 4"),
        ({"n_components": 1.5}, None, "must be an int"),
        ({"alpha": "best"}, None, "trace_ratio"),
        ({"alpha": [1, 2]}, None, "one number"),
        ({}, np.eye(4), "3 columns, but background has 4"),
        ({}, FRAME[:1], "background needs at least 2"),
        ({}, FRAME[["a", "c", "b"]], "column 1 is 'b' in X but 'c' in background"),
        ({}, FRAME.replace(0, np.nan), "NaN"),
    ],
)
def test_bad_arguments(parameters, background, message):
    with pytest.raises(ValueError, match=message):
        CPCA(**parameters).fit(FRAME, background=background)
