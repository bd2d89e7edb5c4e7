"""cPCA and ccPCA on sparse counts of 20,000 genes, beside SciPy's eigsh and at ten times the rows.

Each measurement is saved as it is made, and a run takes up the missing ones. Needs glibc.
"""

import argparse
import ctypes
import json
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, eigsh

from benchmarks.contrast.sparse_data import cells
from benchmarks.floors import ceilings, describe_ceilings
from benchmarks.memory import status_bytes
from benchmarks.timing import RESULTS, machine, markdown_table, ratio
from fcl_ext import CCPCA, CPCA
from fcl_ext.contrast._sweep.pencils import row_products
from fcl_ext.contrast._sweep.solvers.davidson import Problems
from fcl_ext.contrast._sweep.solvers.steps import LANES

ROWS, K = 40_000, 2
CACHE = RESULTS / "contrast_sparse.json"


def measured(call: Callable[[], Any]) -> tuple[Any, dict[str, Any]]:
    """The result, with its seconds, its peak, and the non-zeros and lanes of its products."""
    work, multiply = [], row_products.scatter_products

    def counting(rows: Any, weights: np.ndarray, *others: Any) -> np.ndarray:
        entries = (rows._ends[rows._index] - rows._starts[rows._index]).sum()
        work.append((int(entries), len(weights)))
        return multiply(rows, weights, *others)

    ctypes.CDLL(None).malloc_trim(0)  # Freed memory would be reused unseen.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    row_products.scatter_products, before = counting, status_bytes("VmRSS")
    start = time.perf_counter()
    result = call()
    seconds, row_products.scatter_products = time.perf_counter() - start, multiply
    peak = f"{(status_bytes('VmHWM') - before) / 1e6:,.0f}"
    visits = sum(entries * -(-lanes // LANES) for entries, lanes in work)
    products = sum(entries * lanes for entries, lanes in work)
    return result, {"seconds": seconds, "peak": peak, "visits": visits, "work": 2 * products}


def covariance_product(rows: Any) -> Callable[[np.ndarray], np.ndarray]:
    mean, transposed = rows.mean(axis=0), rows.T

    def product(vector: np.ndarray) -> np.ndarray:
        return transposed @ (rows @ vector - mean @ vector) / (rows.shape[0] - 1)

    return product


def scipy_path(sets: list[Any], alphas: np.ndarray, tolerances: np.ndarray) -> tuple[Any, int]:
    """Each α starts from the last one's vectors. Also counts the products."""
    (target, background), features = map(covariance_product, sets), sets[0].shape[1]
    start, path, count = np.random.default_rng(0).random(features, np.float32), [], 0
    for alpha, tolerance in zip(alphas.tolist(), tolerances, strict=True):

        def contrast(vector: np.ndarray, alpha: float = alpha) -> np.ndarray:
            nonlocal count
            count += 1
            return target(vector) - alpha * background(vector)

        operator = LinearOperator((features, features), contrast, dtype=np.float32)
        vectors = eigsh(operator, K, which="LA", v0=start, tol=tolerance)[1]
        path.append(vectors.T[::-1])
        start = vectors.sum(axis=1)
    return np.array(path), count


def accuracy(sets: list[Any], alphas: np.ndarray, path: np.ndarray) -> tuple[np.ndarray, ...]:
    """In float64, [q, k] each: eigenvalues, the variances that they subtract, and residuals."""
    vectors = path.reshape(-1, path.shape[2]).T.astype(float)
    target, background = (covariance_product(each.astype(float))(vectors) for each in sets)
    background *= np.repeat(alphas, K)
    values, scales = (((target + sign * background) * vectors).sum(axis=0) for sign in (-1, 1))
    residuals = np.linalg.norm(target - background - values * vectors, axis=0)
    return tuple(each.reshape(-1, K) for each in (values, scales, residuals / scales))


def cpca_path(rows: int, largest: float, rounds: int, beside_scipy: bool) -> dict[str, Any]:
    (x, _), alphas = cells(rows), np.geomspace(0.1, largest, 10)
    model, marks = CPCA(K, alpha=1, scaling="none", background_label=1), np.arange(rows) * 2 // rows
    ours, theirs = [], []
    for _ in range(rounds):
        path, found = measured(lambda: model.fit(x, marks).path(alphas).components)
        ours.append(found["seconds"])
        if beside_scipy:
            found |= scipy_rival(x, alphas, model, path)
            theirs.append(found["scipy"])
    return found | {"entries": x.nnz, "seconds": min(ours), "scipy": min(theirs, default=None)}


def scipy_rival(x: Any, alphas: np.ndarray, model: CPCA, path: np.ndarray) -> dict[str, Any]:
    half = x.shape[0] // 2
    # A gene that the target never expresses takes no part.
    genes = np.flatnonzero(x[:half].sum(axis=0))
    sets = [x[:half, genes], x[half:, genes]]
    values, scales, residuals = accuracy(sets, alphas, path[:, :, genes])
    # ARPACK's tolerance is a share of the eigenvalue. This gives it our stopping rule.
    ours = Problems(None, alphas, K, model._pencils[0].products.space(0)).tolerance
    start = time.perf_counter()
    theirs, count = scipy_path(sets, alphas, ours * (scales / np.abs(values)).min(axis=1))
    seconds = time.perf_counter() - start
    their_values, _, their_residuals = accuracy(sets, alphas, theirs)
    return {
        "scipy": seconds,
        "products": count,
        "residual": residuals.max(),
        "their_residual": their_residuals.max(),
        "apart": np.abs(their_values / values - 1).max(),
    }


def ccpca_fit(rows: int) -> dict[str, Any]:
    x, y = cells(rows)
    return measured(lambda: CCPCA(scaling="none").fit(x, y))[1] | {"entries": x.nnz}


CASES = {
    "α to 10": partial(cpca_path, ROWS, 10, 3, True),
    "α to 100": partial(cpca_path, ROWS, 100, 1, True),
    "α to 10, tenfold": partial(cpca_path, 10 * ROWS, 10, 2, False),
    "ccPCA": partial(ccpca_fit, ROWS),
    "ccPCA, tenfold": partial(ccpca_fit, 10 * ROWS),
}


def report(found: dict[str, Any]) -> str:
    arithmetic, bandwidth = ceilings()

    def own(name: str) -> list[str]:
        case = found[name]
        floor = max(8 * case["visits"] / bandwidth, case["work"] / arithmetic)
        passes = f"{case['visits'] / case['entries']:,.0f}"
        sizes = f"{case['entries'] / 1e6:,.1f}", f"{case['seconds']:,.1f}", case["peak"]
        return [name, *sizes, passes, ratio(case["seconds"], floor)]

    def beside(name: str) -> list[str]:
        case = found[name]
        times = f"{case['seconds']:.1f}", f"{case['scipy']:.1f}", f"{case['products']:,}"
        errors = (f"{case[key]:.0e}" for key in ("residual", "their_residual", "apart"))
        return [name, *times, ratio(case["scipy"], case["seconds"]), *errors]

    rivals = ["path", "fcl-ext, s", "eigsh, s", "its products", "speed-up", "our residual"]
    rivals += ["its residual", "eigenvalues apart"]
    header = ["fit", "million non-zeros", "seconds", "peak, MB", "passes", "times the floor"]
    return f"""# Sparse counts

`python -m benchmarks.contrast.sparse`; {machine()}.

The table has 40,000 cells × 20,000 genes of log-normalised synthetic counts in float32, with 20
clusters, six programmes in all cells, and three more in the target, which is half of the cells.
A tenfold table has 400,000 cells.

## Beside SciPy

Two components at ten values of α from 0.1. Our time is for `fit` and then `path`, and includes the
check that no greater eigenvalue was missed, which `eigsh` does not make. `eigsh` has the same
stopping rule and starts from the last α's vectors; its sparse products use one thread. A residual
is the greatest on the path, as a share of the target's variance plus α times the background's.
On the path to 100, float32's rounding limits both residuals. We stop there and `eigsh` goes on, so
that row overstates the lead. The paths to 10 are the fastest of three runs in turn (of two when
tenfold); the rest ran once.

{markdown_table(rivals, map(beside, list(CASES)[:2]))}
## Time and memory

ccPCA has 20 clusters and its default 40 values of α. The peak is beyond the input. A pass takes up
to 16 vectors through all non-zeros. Its floor is one reading of them, or two multiply-adds for each
non-zero and vector if that takes longer.
{describe_ceilings()}

{markdown_table(header, map(own, CASES))}"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=len(CASES), help="measure at most this many")
    ceilings()  # This also waits until the threads have a core each.
    found = json.loads(CACHE.read_text()) if CACHE.exists() else {}
    for name in [name for name in CASES if name not in found][: parser.parse_args().cases]:
        found[name] = CASES[name]()
        print(name, found[name], flush=True)
        CACHE.write_text(json.dumps(found))
    if found.keys() >= CASES.keys():
        (RESULTS / "contrast_sparse.md").write_text(report(found))
        CACHE.unlink()


if __name__ == "__main__":
    main()
