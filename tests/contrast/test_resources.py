"""Memory, interruption and threads."""

import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from fcl_ext import CCPCA, CPCA
from fcl_ext._common import memory as _memory
from fcl_ext.contrast._memory import fit_bytes


def peak_bytes(call):
    """Of Python's and NumPy's allocations; benchmarks/memory.py measures the process."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("estimator", [CPCA, CCPCA])
def test_a_memory_map_ten_times_as_long_takes_no_more_memory(estimator, tmp_path, monkeypatch):
    monkeypatch.setattr("fcl_ext._sweep.rows.CHUNK_BYTES", 1 << 19)
    rng = np.random.default_rng(0)
    np.save(tmp_path / "x.npy", rng.integers(256, size=(300_000, 8), dtype=np.uint8))
    x, y = np.load(tmp_path / "x.npy", mmap_mode="r"), rng.integers(3, size=300_000)
    short, long = (peak_bytes(lambda n=n: estimator().fit(x[:n], y[:n])) for n in (30_000, 300_000))
    assert long < 1.3 * short


@pytest.mark.parametrize("scaling", ["pooled", "separate"])
def test_a_wide_table_never_forms_its_covariance(scaling):
    x = np.random.default_rng(0).normal(size=(30, 50_000))
    peak = peak_bytes(lambda: CCPCA(scaling=scaling).fit(x, np.arange(30) % 3))
    assert peak <= fit_bytes(30, 50_000, 3, scaling=scaling) < 50_000**2


def test_covariances_that_cannot_fit_are_refused_before_a_row_is_read(monkeypatch):
    monkeypatch.setattr(_memory, "available_bytes", lambda: 16 * 2**30)
    x = np.broadcast_to(np.nan, (20_000, 1_000))
    with pytest.raises(ValueError, match=r"1,000 features for each of 2,001 groups needs about"):
        CCPCA().fit(x, np.arange(20_000) % 2000)


def test_an_array_whose_covariances_cannot_fit_is_fitted_on_its_rows(monkeypatch):
    x, y = np.random.default_rng(0).normal(size=(300, 1100)), np.arange(300) % 3
    x[y == 0, :20] += 2
    x.flags.writeable = False
    expected = CCPCA(alphas=[0, 1]).fit(x, y)
    monkeypatch.setattr("fcl_ext.contrast._inputs.covariances_fit", lambda *_: False)
    model = CCPCA(alphas=[0, 1]).fit(x, y)
    assert not model._has_covariances
    assert_allclose(model.path_components_, expected.path_components_, atol=1e-5)


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs an interval timer")
def test_a_signal_stops_a_sweep_of_hours():
    matrix = torch.eye(600)
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.3)
    try:
        with pytest.raises(KeyboardInterrupt):
            torch.ops.fcl.cpca_sweep(matrix, matrix, torch.rand(3_000_000))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


@pytest.mark.parametrize("shape", [(6000, 20), (500, 170), (60, 900)])
@pytest.mark.filterwarnings("ignore:The trace ratio")
def test_fits_are_the_same_for_any_threads(shape, set_threads):
    x, y = np.random.default_rng(0).random(shape, np.float32), np.arange(shape[0]) % 9

    def fit(_=None):
        clusters = CCPCA(alphas=[0, 0.5, 1, 2]).fit(x, y)
        groups = CPCA().fit(x[y < 4], background=x[y >= 4])
        chosen = CPCA(alpha="auto").fit(x[y < 2], background=x[y > 6])
        return (
            clusters.path_components_,
            clusters.path_variance_,
            groups.components_,
            chosen.components_,
        )

    set_threads(1)
    expected = fit()
    set_threads(3)
    with ThreadPoolExecutor(2) as pool:
        for results in [fit(), *pool.map(fit, range(2))]:
            for ours, theirs in zip(results, expected, strict=True):
                assert_array_equal(ours, theirs)
