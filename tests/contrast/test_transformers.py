"""What both estimators owe scikit-learn, their inputs, and those who store them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils import estimator_checks

from fcl_ext import CCPCA, CPCA

both = pytest.mark.parametrize("estimator", [CPCA, CCPCA])


@estimator_checks.parametrize_with_checks([CPCA(), CCPCA()])
@pytest.mark.filterwarnings("ignore:CPCA has no background")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@both
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
    ],
)
@pytest.mark.filterwarnings("ignore:X .* feature names", "ignore:CPCA has no background")
def test_scikit_learn_checks_of_names(estimator, check):
    check(estimator.__name__, estimator())


def memory_map(x, folder):
    np.save(folder / "x.npy", x)
    return np.load(folder / "x.npy", mmap_mode="r")


@both
@pytest.mark.parametrize(
    "hold",
    [
        memory_map,
        lambda x, _: x.tolist(),
        lambda x, _: x.astype(np.int32),
        lambda x, _: x.astype(">f8"),
        lambda x, _: np.asfortranarray(x),
        lambda x, _: x[::-1].copy()[::-1],
        lambda x, _: torch.tensor(x, requires_grad=True),
        lambda x, _: torch.tensor(x).long(),
        lambda x, _: pd.DataFrame(x, index=np.arange(len(x)) / -2),
        lambda x, _: pd.DataFrame(x).astype({0: "Int64", 1: np.float32, 2: object}),
    ],
)
@pytest.mark.filterwarnings("error")
def test_any_container_gives_the_arrays_result(estimator, hold, wine, tmp_path, request):
    x, y = (100 * wine[0]).round(), wine[1]
    original = x.copy()
    expected = estimator().fit_transform(x, y)
    request.getfixturevalue("small_chunks")
    assert_allclose(estimator().fit_transform(hold(x, tmp_path), y), expected, atol=1e-10)
    assert_array_equal(x, original)


@both
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_narrow_tensors_work_in_float32_even_under_autocast(estimator, dtype, wine, device):
    x, y = torch.tensor(wine[0], device=device).to(dtype), wine[1]
    with torch.autocast(device, torch.bfloat16):
        projections = estimator(alpha=2).fit_transform(x, y)
    assert projections.dtype == np.float32
    assert_allclose(projections, estimator(alpha=2).fit_transform(x.double(), y), atol=1e-4)


@both
def test_the_device_route_agrees(estimator, wine, request):
    expected = estimator().fit_transform(*wine)
    request.getfixturevalue("device_route")
    assert_allclose(estimator().fit_transform(*wine), expected, atol=1e-10)


@both
@pytest.mark.parametrize("shape", [(12, 5), (12, 100)])
@pytest.mark.parametrize("gap", [np.nan, np.inf])
@pytest.mark.filterwarnings("error")
def test_a_gap_is_refused_by_its_column(estimator, shape, gap):
    x, y = np.random.default_rng(0).normal(size=shape), np.arange(12) % 3
    model = estimator().fit(x, y)
    x[7, 3] = gap
    for call in model.transform, lambda x: estimator().fit(x, y):
        with pytest.raises(ValueError, match=r"column 3 .* NaN, infinity"):
            call(x)
    with pytest.raises(ValueError, match="masked"):
        estimator().fit(np.ma.masked_invalid(x), y)


def test_an_arrow_table_is_a_data_frame(wine):
    frames = [pd.DataFrame(wine[0][rows, :4], columns=[*"abcd"]) for rows in np.s_[:59, 59:]]
    target, background = map(pa.Table.from_pandas, frames)
    model, expected = (CPCA().fit(a, background=b) for a, b in ((target, background), frames))
    assert_array_equal(model.feature_names_in_, [*"abcd"])
    assert_allclose(model.transform(target), expected.transform(frames[0]))
    with pytest.raises(ValueError, match="column 0 is 'a' in X but 'b' in background"):
        CPCA().fit(target, background=background.select([*"bacd"]))
