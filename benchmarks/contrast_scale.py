"""Time and peak memory of whole CCPCA fits: all of MNIST, ever more rows, and a wide table.

Each fit runs in a new process. Memory is read from /proc, so this needs Linux.
"""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from contrast_data import mnist
from resident_memory import peak_growth
from timing import RESULTS, machine, markdown_table

from fcl_ext import CCPCA
from fcl_ext.contrast._memory import fit_bytes

SHAPES = [(100_000, 100), (1_000_000, 100), (10_000_000, 100), (300, 20_000)]


def fit(source: Path | tuple[int, int], dtype: type) -> list[str]:
    if isinstance(source, Path):
        pixels, y = mnist(source)
        name, x = "MNIST", pixels.astype(dtype)
    else:
        rng = np.random.default_rng(0)
        name, x, y = "uniform", rng.random(source, dtype), rng.integers(10, size=source[0])
    start = time.perf_counter()
    peak = peak_growth(lambda: CCPCA().fit(x, y))
    seconds = time.perf_counter() - start
    estimate = fit_bytes(*x.shape, 10, itemsize=4 if dtype == np.float32 else 8)
    sizes = (f"{size / 1e6:,.0f}" for size in (x.nbytes, peak, estimate))
    return [name, f"{len(x):,} × {x.shape[1]:,}", x.dtype.name, f"{seconds:.2f}", *sizes]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path, help="the folder of MNIST's four .gz files")
    folder = parser.parse_args().mnist
    jobs = [(folder, np.float32), (folder, np.uint8), *((shape, np.float32) for shape in SHAPES)]
    table = []
    for job in jobs:
        # Forking is safe while this process has started no thread pool.
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
            table.append(pool.submit(fit, *job).result())
        print(*table[-1], flush=True)
    header = ["data", "n × d", "type", "seconds", "input, MB", "peak beyond it, MB", "estimate, MB"]
    (RESULTS / "contrast_scale.md").write_text(
        f"# Whole CCPCA fits\n\n`python benchmarks/contrast_scale.py MNIST_FOLDER`; {machine()}.\n"
        "Ten clusters and 40 values of α. Integers are worked on in float64. The estimate is the "
        "one by\nwhich `fcl contrast` refuses a job.\n\n" + markdown_table(header, table)
    )


if __name__ == "__main__":
    main()
