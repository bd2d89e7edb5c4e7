"""Time and memory on growing tables of sparse counts, beside `contrastive`, gcPCA and `rhopca`.

Needs `pip install contrastive generalized-contrastive-pca rhopca anndata`, and Linux. Each fit has
a process of its own. Its figures are saved as they are made, and a run takes up the missing ones.
"""

import argparse
import json
import multiprocessing
import resource
import signal
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from importlib.metadata import version
from typing import Any

import anndata
import contrastive
import generalized_contrastive_PCA
import numpy as np
import rhopca.core

from benchmarks.contrast.sparse import measured
from benchmarks.contrast.sparse_data import cells
from benchmarks.floors import ceilings
from benchmarks.memory import status_bytes
from benchmarks.timing import RESULTS, machine, markdown_table, shape_name
from fcl_ext import CPCA

SHAPES = (2_000, 2_000), (10_000, 5_000), (20_000, 10_000), (40_000, 20_000)
MOST_SECONDS, MOST_GIGABYTES = 100, 16
CACHE = RESULTS / "contrast_sparse_peers.json"


def our_path(target: Any, background: Any) -> None:
    model = CPCA(alpha=1, scaling="none").fit(target, background=background)
    model.path(np.r_[0, np.geomspace(0.1, 10, 9)])


def our_ratio(target: Any, background: Any) -> None:
    CPCA(alpha="ratio", scaling="none").fit(target, background=background)


def contrastive_path(target: Any, background: Any) -> None:
    contrastive.CPCA(standardize=False).fit_transform(
        target.toarray(), background.toarray(), alpha_selection="all", n_alphas=9, max_log_alpha=1
    )


def gcpca(target: Any, background: Any) -> None:
    centred = (each.toarray() - each.mean(axis=0) for each in (target, background))
    generalized_contrastive_PCA.gcPCA(method="v4", normalize_flag=False).fit(*centred)


def rho_pca(target: Any, background: Any) -> None:
    sets = {"target": anndata.AnnData(target), "background": anndata.AnnData(background)}
    both = anndata.concat(sets, label="set", index_unique="-")
    rhopca.core.rhoPCA(both, "set", "target", "background", n_GEs=2).fit()


FITS: dict[str, Callable[[Any, Any], None]] = {
    "fcl-ext, ten α": our_path,
    "`contrastive`, ten α": contrastive_path,
    'fcl-ext, `"ratio"`': our_ratio,
    "gcPCA v4": gcpca,
    "`rhopca`": rho_pca,
}


def measure(name: str, rows: int, genes: int) -> str:
    x, _ = cells(rows, genes)
    target, background = x[: rows // 2], x[rows // 2 :]
    ceilings()  # This waits until the threads have a core each.
    most = status_bytes("VmData") + MOST_GIGABYTES * 10**9
    resource.setrlimit(resource.RLIMIT_DATA, (most, most))
    signal.alarm(MOST_SECONDS)  # Ends the process, even in the middle of LAPACK.
    _, found = measured(lambda: FITS[name](target, background))
    signal.alarm(0)
    return f"{found['seconds']:.1f} s, {found['peak']} MB"


def outcome(name: str, shape: tuple[int, int]) -> str:
    start = time.perf_counter()
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        try:
            return pool.submit(measure, name, *shape).result()
        except MemoryError:
            return f"over {MOST_GIGABYTES} GB"
        except BrokenProcessPool:
            if time.perf_counter() - start < MOST_SECONDS:
                raise
            return f"over {MOST_SECONDS} s"


def report(found: dict[str, list[str]]) -> str:
    packages = "contrastive", "generalized-contrastive-pca", "rhopca"
    rows = ([name, *own, *["not run"] * (len(SHAPES) - len(own))] for name, own in found.items())
    return f"""# Sparse counts, beside other packages

`python -m benchmarks.contrast.sparse_peers`; {machine()};
{", ".join(f"{each} {version(each)}" for each in packages)}.

Each cell is one fit's time, and its peak memory beyond the sparse input. The tables are those of
[the sparse benchmark](contrast_sparse.md), as cells × genes. A fit is stopped at {MOST_SECONDS} s
or {MOST_GIGABYTES} GB, and is then not run on larger tables.

{markdown_table(["", *(shape_name(*shape) for shape in SHAPES)], rows)}
The first two rows find two components at ten values of α up to 10. `contrastive` first cuts the
table to 1,000 principal components. The last three rows use the ratio method: ours includes
choosing a ridge on held-out rows, while gcPCA and `rhopca` have no ridge and solve for all
components. These backgrounds' covariances are singular, which sends `rhopca` to a slower solver.
The other packages work on dense copies, which count in their time and memory.
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=np.inf, help="start no fit after this")
    deadline = time.perf_counter() + parser.parse_args().seconds
    multiprocessing.set_forkserver_preload(
        ["contrastive", "rhopca.core", "anndata", "fcl_ext.contrast"]
    )
    found = json.loads(CACHE.read_text()) if CACHE.exists() else {name: [] for name in FITS}
    for name, own in found.items():
        while len(own) < len(SHAPES) and not any(each.startswith("over") for each in own):
            if time.perf_counter() > deadline:
                return
            own.append(outcome(name, SHAPES[len(own)]))
            print(name, own, flush=True)
            CACHE.write_text(json.dumps(found))
    (RESULTS / "contrast_sparse_peers.md").write_text(report(found))
    CACHE.unlink()


if __name__ == "__main__":
    main()
