"""The plan's bytes against the resident size, which unlike tracemalloc sees native memory."""

import ctypes
import platform
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse

from fcl_ext import CCPCA, CPCA
from fcl_ext.contrast._inputs import as_rows
from fcl_ext.contrast._sweep.plan import plan_fit
from fcl_ext.contrast._sweep.rows import GroupedRows

pytestmark = pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="needs Linux and glibc")


def peak_bytes(call):
    def resident(field):
        return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])

    def measure():
        ctypes.CDLL(None).malloc_trim(0)  # Freed memory would be reused unseen.
        Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
        before = resident("VmRSS")
        call()
        return resident("VmHWM") - before

    # A new thread starts with no native workspace kept from earlier calls.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(measure).result()


def uniform(rows, features):
    return np.random.default_rng(0).random((rows, features), np.float32)


def scattered(rows, features):
    return sparse.random_array((rows, features), density=5e-4, format="csr", random_state=0)


@pytest.mark.parametrize(
    ("table", "shape", "clusters", "route"),
    [
        (uniform, (1300, 1600), 0, ("COVARIANCES", "MATRICES")),
        (uniform, (600, 700), 12, ("COVARIANCES", "ONE_CALL")),
        (uniform, (40, 100_000), 0, ("SPAN", "MATRICES")),
        (uniform, (40, 100_000), 3, ("SPAN", "MATRICES")),
        (scattered, (300, 40_000), 0, ("ROWS", "ITERATION")),
    ],
)
def test_the_plan_bounds_the_peak_and_is_not_far_above_it(
    table, shape, clusters, route, set_threads
):
    set_threads(1)
    x, y = table(*shape), np.arange(shape[0]) % (clusters or 2)
    rows = GroupedRows.of([as_rows(x, "X")], groups=max(clusters + 1, 2))
    if clusters:
        model, plan = CCPCA(alphas=[0, 1]), plan_fit(rows, "ccpca", "pooled", alphas=2)
    else:
        model, plan = (
            CPCA(4, alpha=0, background_label=0),
            plan_fit(rows, "cpca", "pooled", components=4),
        )
    assert (plan.representation.name, plan.solver.name) == route
    assert plan.bytes / 4 < peak_bytes(lambda: model.fit(x, y)) <= plan.bytes
    # Where the plan forms no covariance, the fit takes far less than one.
    assert route[0] == "COVARIANCES" or plan.bytes < shape[1] ** 2
