"""``max_features``: components with a few features."""

from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from fcl_ext import CCPCA, CPCA
from fcl_ext.contrast import validate


def planted(features, seed=0):
    """Two programmes of four features in the target, and a wider one in both sets."""
    rng = np.random.default_rng(seed)
    target, background = rng.normal(size=(2, 300, features))
    for rows in target, background:
        rows[:, 8:20] += 2 * rng.normal(size=(300, 1))
    target[:, :4] += 2 * rng.normal(size=(300, 1))
    target[:, 4:8] += 1.2 * rng.normal(size=(300, 1))
    return target, background


@pytest.mark.parametrize("alpha", [2, "ratio"])
@pytest.mark.parametrize("form", [np.array, sparse.csr_array])
def test_each_component_takes_one_planted_programme(in_rows, alpha, form):
    target, background = map(form, planted(40))
    model = CPCA(alpha=alpha, scaling="none", max_features=4).fit(target, background=background)
    assert [np.flatnonzero(each).tolist() for each in model.components_] == [
        [0, 1, 2, 3],
        [4, 5, 6, 7],
    ]
    assert_allclose(np.linalg.norm(model.components_, axis=1), 1)
    scores = model.transform(target)
    assert_allclose(model.transform(model.inverse_transform(scores)), scores, atol=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_it_gains_on_cutting_the_dense_component_and_never_passes_the_best_subset(seed):
    target, background = np.random.default_rng(seed).normal(size=(2, 30, 10))
    contrast = np.cov(target.T) - np.cov(background.T)
    model = CPCA(1, alpha=1, scaling="none", max_features=3).fit(target, background=background)
    tops = {
        some: np.linalg.eigvalsh(contrast[np.ix_(some, some)])[-1]
        for some in combinations(range(10), 3)
    }
    cut = tuple(sorted(np.argsort(np.abs(np.linalg.eigh(contrast)[1][:, -1]))[-3:]))
    (value,), (component,) = model.eigenvalues_, model.components_
    assert_allclose([value, component @ contrast @ component], tops[tuple(component.nonzero()[0])])
    assert tops[cut] - 1e-12 <= value <= max(tops.values()) + 1e-12


def test_no_component_repeats_another_where_the_dense_ones_are_mostly_noise():
    target, background = planted(900)
    model = CPCA(alpha=2, scaling="none", max_features=4).fit(target, background=background)
    assert [np.flatnonzero(each).max() for each in model.components_] == [3, 7]


def test_clusters_keep_their_side_and_their_verdict(wine):
    x, y = wine
    model = CCPCA(max_features=3).fit(x, y)
    for each in model, model.with_alpha(1):
        assert_array_equal((each.components_ != 0).sum(axis=1), 3)
        assert all(each.transform(x)[y == at, at].mean() > 0 for at in range(3))
    found = validate(model, x, y)
    assert found.holds.all()
    assert all(((fold.weights != 0).sum(axis=1) == 3).all() for fold in found._folds)
    assert_array_equal(CCPCA(max_features=13).fit(x, y).components_, CCPCA().fit(x, y).components_)


@pytest.mark.parametrize("most", [0, 2.5, "3", True])
@pytest.mark.parametrize("estimator", [CPCA, CCPCA])
def test_refuses_anything_but_a_count(wine, estimator, most):
    with pytest.raises(ValueError, match="max_features"):
        estimator(max_features=most).fit(*wine)
