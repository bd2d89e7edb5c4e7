"""Memory maps, interruption and threads."""

import signal
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from fcl_ext import CCPCA, CPCA


def peak_bytes(call):
    """Of Python's and NumPy's allocations; test_footprint.py measures the process."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("estimator", [CPCA, CCPCA])
def test_a_memory_map_ten_times_as_long_takes_no_more_memory(estimator, tmp_path, monkeypatch):
    monkeypatch.setattr("fcl_ext.contrast._sweep.rows.CHUNK_BYTES", 1 << 19)
    rng = np.random.default_rng(0)
    np.save(tmp_path / "x.npy", rng.integers(256, size=(300_000, 8), dtype=np.uint8))
    x, y = np.load(tmp_path / "x.npy", mmap_mode="r"), rng.integers(3, size=300_000)
    short, long = (peak_bytes(lambda n=n: estimator().fit(x[:n], y[:n])) for n in (30_000, 300_000))
    assert long < 1.3 * short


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
def test_fits_are_the_same_for_any_threads(shape, set_threads):
    x, y = np.random.default_rng(0).random(shape, np.float32), np.arange(shape[0]) % 9

    def fit(_=None):
        clusters = CCPCA(alphas=[0, 0.5, 1, 2]).fit(x, y)
        groups = CPCA(alpha="trace_ratio").fit(x[y < 4], background=x[y >= 4])
        chosen = CPCA().fit(x[y < 2], background=x[y > 6])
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
