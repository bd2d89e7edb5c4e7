"""The plots, as a notebook calls them."""

import itertools
import re

import matplotlib
import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_wine
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from fcl_ext import CCPCA, CPCA
from fcl_ext._common.page import number
from fcl_ext._common.svg import to_svg
from fcl_ext.contrast import validate
from fcl_ext.contrast.plots import BackgroundPlots, ClusterPlots, _heatmap
from fcl_ext.contrast.plots._baselines import Baselines


@pytest.fixture(scope="module")
def wine():
    X, codes = load_wine(return_X_y=True, as_frame=True)
    y = pd.Series(["barolo", "grignolino", "barbera"])[codes]
    model = CCPCA().fit(X, y)
    return X, y, model, ClusterPlots(model, X, y)


def texts(labels):
    return [label.get_text() for label in labels]


def titles(figure):
    return [axes.get_title("left") for axes in figure.axes]


def test_each_heatmap_cell_stands_under_its_own_names(wine):
    X, _, model, plots = wine
    axes = plots.heatmap().axes[0]
    drawn = pd.DataFrame(
        axes.collections[0].get_array(),
        texts(axes.get_yticklabels()),
        texts(axes.get_xticklabels()),
    )
    expected = model.contributions_.T / np.abs(model.contributions_).max(axis=1)
    np.testing.assert_allclose(drawn.loc[X.columns, model.classes_], expected)


def test_leaf_order_is_the_shortest_path_along_a_line():
    points = np.random.default_rng(0).permutation(12)[:, None] ** 1.5
    steps = np.diff(points[_heatmap.leaf_order(points), 0])
    assert (steps > 0).all() or (steps < 0).all()


def test_many_features_are_grouped_without_hiding_a_strong_one():
    cells = np.random.default_rng(0).normal(scale=0.03, size=(5000, 3))
    cells[[10, 20, 30], [0, 1, 2]] = 1
    groups = [group.tolist() for group in _heatmap.group_features(cells, 20)]
    assert len(groups) == 20
    assert sorted(itertools.chain(*groups)) == list(range(5000))
    assert all([strong] in groups for strong in (10, 20, 30))


@pytest.mark.parametrize(("alpha", "shown"), [("auto", "α = 6.95"), (0.777, "α = 0.777")])
def test_densities_mark_the_chosen_alpha(wine, alpha, shown):
    X, y, model, _ = wine
    labels = ClusterPlots(model.with_alpha(alpha), X, y).densities("barolo").axes[0].texts
    assert texts(label for label in labels if label.get_weight() == "bold")[:2] == ["chosen", shown]
    alphas = [float(text[4:]) for text in texts(labels) if text.startswith("α")]
    assert (len(alphas), alphas[0], alphas) == (10, 0, sorted(alphas))


def test_a_small_rest_lost_inside_a_cluster_overlaps_wholly():
    X = np.random.default_rng(0).normal(size=(500, 2))
    X[:5] *= 0.1
    y = np.where(np.arange(500) < 5, -1, 0)
    labels = ClusterPlots(CCPCA(alphas=[0]).fit(X, y), X, y).densities(0).axes[0].texts
    assert texts(labels)[-1] == "100.0%"


def test_top_features_and_the_comparison(wine):
    plots = wine[-1]
    assert titles(plots.top_features("barolo")) == ["proline", "alcalinity_of_ash", "alcohol"]
    shown = titles(plots.comparison("barolo"))
    assert shown[::4] == ["LDA", "PCA", "ccPCA"]
    assert shown[-3:] == ["1. proline", "2. alcalinity_of_ash", "3. alcohol"]


@pytest.mark.parametrize("scaling", ["pooled", "none"])
def test_lda_and_pca_are_scikit_learns(scaling):
    X, y = load_wine(return_X_y=True)
    X, y[:5] = np.c_[X, np.full(len(X), 0.1)], -1
    model = CCPCA(scaling=scaling).fit(X, y)
    baselines, Z = Baselines(model, X, y), ((X - model.mean_) / model.scale_)[:, :-1]
    for cluster in range(3):
        lda = LinearDiscriminantAnalysis().fit(Z, y == cluster).coef_[0]
        pca = PCA(1).fit(Z[y == cluster]).components_[0]
        assert baselines.lda(cluster)[:-1] @ lda / np.linalg.norm(lda) == pytest.approx(1)
        assert abs(baselines.pca(cluster)[:-1] @ pca) == pytest.approx(1)


def test_lda_and_pca_with_more_features_than_rows():
    X, y = np.random.default_rng(0).normal(size=(12, 50)), np.arange(12) % 2
    model = CCPCA().fit(X, y)
    baselines, Z = Baselines(model, X, y), (X - model.mean_) / model.scale_
    lda = np.linalg.pinv(Z, rcond=1e-8) @ (y - 0.5)
    assert baselines.lda(1) @ lda / np.linalg.norm(lda) == pytest.approx(1)
    assert abs(baselines.pca(1) @ PCA(1).fit(Z[y == 1]).components_[0]) == pytest.approx(1)


@pytest.mark.parametrize(("shape", "drawn"), [((3, 4), (3, 4)), ((2, 3, 2), (2, 6))])
def test_pictures_from_tensors(shape, drawn):
    X, y = torch.randn(40, 12), torch.arange(40) % 2
    before, model = X.clone(), CCPCA().fit(X, y)
    plots = ClusterPlots(model, X, y, image_shape=shape)
    image = plots.pictures([1]).axes[0].images[0].get_array()
    assert image.shape == drawn
    assert image[1, 0] == model.contributions_[1].reshape(shape)[1].flat[0]
    assert sum(len(axes.images) for axes in plots.comparison(0).axes) == 3
    assert torch.equal(X, before)


@pytest.mark.parametrize("components", [1, 2])
def test_projections_are_the_models(components):
    target, background = np.random.default_rng(0).normal(size=(2, 30, 4))
    model = CPCA(components, alpha=2).fit(target, background=background)
    figure = BackgroundPlots(model, target, background, labels=["_a", "b"] * 15).projections([0])
    assert titles(figure) == ["α = 0 (PCA)", "α = 2, chosen"]
    assert texts(figure.legends[0].texts) == ["_a", "b", "background"]
    drawn = figure.axes[1].collections[0].get_offsets()[30:, 0]
    np.testing.assert_allclose(np.sort(drawn), np.sort(model.transform(target)[:, 0]))


def test_the_pca_panel_of_a_large_table_is_the_exact_one(monkeypatch):
    target, background = np.random.default_rng(0).normal(size=(2, 60, 40)) * 0.8 ** np.arange(40)
    model = CPCA(alpha=2, scaling="none").fit(target, background=background)
    plots = BackgroundPlots(model, target, background)
    exact = plots.projections([0]).axes[0].collections[0].get_offsets()
    monkeypatch.setattr("fcl_ext.contrast.plots._background._MOST_EXACT", 10)
    quick = plots.projections([0]).axes[0].collections[0].get_offsets()
    np.testing.assert_allclose(np.abs(quick), np.abs(exact), atol=1e-6)


def test_lda_separates_noise_only_on_the_half_that_it_was_fitted_to():
    X, y = np.random.default_rng(0).normal(size=(80, 300)), np.arange(80) % 2
    model = CCPCA().fit(X, y)
    lda = ClusterPlots(model, X, y, validation=validate(model, X, y)).comparison(0).axes[0]
    curves = [patch.get_xy()[:, 1] - patch.get_xy()[0, 1] for patch in lda.patches]
    fitted, held_out = (np.minimum(a, b).sum() / a.sum() for a, b in (curves[:2], curves[2:]))
    assert texts(lda.texts) == ["fitted rows", "held-out rows"]
    assert fitted < 0.01 < 0.4 < held_out
    assert texts(ClusterPlots(model, X, y).comparison(0).axes[0].texts) == ["fitted rows"]


def test_a_background_that_collapses_is_marked_and_comes_back_when_held_out():
    target, background = np.random.default_rng(0).normal(size=(2, 30, 100))
    model = CPCA(alpha="trace_ratio").fit(target, background=background)
    found = validate(model, target, background=background)
    plots = BackgroundPlots(model, target, background, validation=found)
    pca, chosen = plots.projections([0]).axes
    assert (texts(pca.texts), texts(chosen.texts)) == ([], ["all background rows"])
    for axes in plots.held_out().axes:
        others, own = np.split(axes.collections[0].get_offsets(), 2)
        assert len(own) == 15
        assert 0.3 < others.std() / own.std() < 3


def test_zeros_are_told_in_words_so_that_the_other_values_show():
    rng = np.random.default_rng(0)
    X, y = rng.uniform(2, 5, (400, 1)), np.arange(400) < 100
    X[20:397] = 0
    axes = ClusterPlots(CCPCA().fit(X, y), X, y).top_features(True).axes[0]
    assert texts(axes.texts) == ["not zero in 20.0%", "against 1.0%"]
    assert axes.get_xlim()[0] > 1
    assert axes.get_ylim()[1] < 0.2


def test_the_heatmaps_rows_name_their_members(wine):
    X, *_, plots = wine
    rows = plots.heatmap_rows(max_rows=4)
    assert sorted(itertools.chain(*rows)) == sorted(X.columns)
    expected = [first + f"  + {len(others)}" * bool(others) for first, *others in rows]
    assert texts(plots.heatmap(max_rows=4).axes[0].get_yticklabels()) == expected


def test_a_figure_shows_in_a_notebook_and_leaves_matplotlib_alone(wine):
    X, y, model, _ = wine
    before = matplotlib.rcParams.copy()
    plots = ClusterPlots(model, X, y, features=[rf"$\broken{{{name}$" for name in X])
    assert plots.heatmap()._repr_png_().startswith(b"\x89PNG")
    assert dict.items(matplotlib.rcParams) == dict.items(before)


def test_ticks_are_plain_whatever_the_users_settings(wine):
    *_, plots = wine
    with matplotlib.rc_context({"axes.formatter.use_mathtext": True}):
        svg = to_svg(plots.top_features("barolo"), "key")
    assert "mathdefault" not in svg
    assert re.search(r">[−\d.]+</text>", svg)


def test_mistakes_are_named(wine):
    X, y, model, plots = wine
    for call, message in [
        (lambda: plots.densities(0), "one of .'barbera', 'barolo', 'grignolino'., got 0"),
        (lambda: plots.held_out("barolo"), "needs a validation"),
        (
            lambda: ClusterPlots(model, X, y, validation=validate(model, X[::2], y[::2])),
            "these rows",
        ),
        (plots.pictures, "need an image_shape"),
        (lambda: ClusterPlots(model, X[:50], y[:50]), "was fitted on"),
        (lambda: ClusterPlots(model, X.iloc[:, ::-1], y), "same order"),
        (lambda: ClusterPlots(model, X, y, features=["a"]), "13 columns"),
        (lambda: ClusterPlots(CCPCA(), X, y), "not fitted"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_numbers_show_the_digits_that_tell_them_apart():
    assert [number(value) for value in (0, 0.32, -1116.4, 2e-7)] == [
        "0",
        "0.320",
        "−1,116",
        "2.00e−07",
    ]
    assert number(100.21, beside=100.43) == "100.21"
