"""Every public call of contrast gives, from tensors on the device, what it gives on the CPU."""

import pickle

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from stand_in.device import DEVICE
from stand_in.watch import Watch

from fcl_ext.contrast import CCPCA, CPCA, validate
from fcl_ext.contrast.plots import BackgroundPlots, ClusterPlots

# Tighter than TF32's rounding of 1e-3.
CLOSE = {"rtol": 1e-4, "atol": 1e-4}
TABLES = [(6, torch.float32), (80, torch.float32), (6, torch.float16), (6, torch.int64)]


def table(features, dtype=torch.float32, rows=36):
    """Three clusters, each shifted in a column of its own. The last is more spread out too."""
    x, y = 8 * torch.randn(rows, features), torch.arange(rows) % 3
    x[:, :3] += 50 * torch.eye(3)[y]
    x[y == 2, 3:6] += 40 * torch.randn(rows // 3, 1)
    return x.to(dtype), y


def assert_the_cpus(call, like_apple, *tensors):
    expected = call(*tensors)
    with Watch(like_apple):
        found = call(*(each.to(DEVICE) for each in tensors))
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, **CLOSE)


@pytest.mark.parametrize(
    ("features", "dtype", "alpha"),
    [*((*each, "auto") for each in TABLES), (*TABLES[1], "ratio"), (*TABLES[0], "trace_ratio")],
)
def test_cpca(like_apple, features, dtype, alpha):
    def call(x, y, alphas):
        model = CPCA(1, alpha=alpha, scaling="none", background_label=0).fit(x, y)
        model, scores = pickle.loads(pickle.dumps(model)), model.transform(x)
        back = model.inverse_transform(torch.ones(2, 1, dtype=dtype, device=x.device))
        others = model.path(alphas).components, model.with_alpha(alphas[1]).components_
        return scores / 100, back, *others, model.representative_alphas(2, alphas)

    assert_the_cpus(call, like_apple, *table(features, dtype), torch.tensor([0.0, 2.0]))


def test_sets_of_two_types(like_apple):
    def call(x, background):
        return [CPCA(alpha=1, max_features=3).fit(x, background=background).transform(x)]

    assert_the_cpus(call, like_apple, table(6)[0], table(6, torch.int64)[0][::3])


@pytest.mark.parametrize(("features", "dtype"), TABLES)
def test_ccpca(like_apple, features, dtype):
    def call(x, y, alphas):
        model = CCPCA(alphas=alphas).fit(x, y)
        return model.transform(x), model.path_variance_, model.with_alpha(alphas[1]).components_

    assert_the_cpus(call, like_apple, *table(features, dtype), torch.tensor([0.0, 1.0, 3.0]))


@pytest.mark.parametrize("is_rough", [False, True])
@pytest.mark.parametrize(
    "model", [CCPCA(alphas=[0, 1]), CPCA(1, alpha=1, scaling="separate", background_label=0)]
)
def test_validate(like_apple, model, is_rough, monkeypatch):
    if is_rough:
        monkeypatch.setattr("fcl_ext.contrast._sweep.plan._LEAST_NARROWED", 10)

    def call(x, y):
        found = validate(model, x, y)
        return np.log(found.p_values), found.holds

    assert_the_cpus(call, like_apple, *table(80 if is_rough else 6))


def test_plots(like_apple):
    def call(x, y):
        clusters = ClusterPlots(CCPCA(alphas=[0, 1]).fit(x, y), x, y)
        sets = x[:18], x[18:]
        model = CPCA(alpha=1).fit(sets[0], background=sets[1])
        view = BackgroundPlots(model, *sets, labels=y[:18]).projections([0]).axes[1]
        return clusters.densities(0).axes[0].patches[1].get_xy(), view.collections[0].get_offsets()

    assert_the_cpus(call, like_apple, *table(6))


@pytest.mark.parametrize("features", [6, 80])
def test_the_operators_return_to_the_device(like_apple, features):
    (x, y), alphas = table(features), torch.tensor([0.0, 1.0, 3.0])
    sets = x[y == 2], x[y != 2]
    calls = [
        (torch.ops.fcl.ccpca, sets),
        (torch.ops.fcl.cpca_sweep, [each.T.cov() for each in sets]),
    ]
    for operator, arguments in calls:
        expected = operator(*arguments, alphas)
        with Watch(like_apple):
            found = operator(*(each.to(DEVICE) for each in (*arguments, alphas)))
            assert_array_equal([each.device == DEVICE for each in found], True)
            torch.testing.assert_close([each.cpu() for each in found], list(expected), **CLOSE)
