"""The time of whole CCPCA fits: all of MNIST, ever more rows, and a wide table."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from timeit import repeat

import numpy as np

from benchmarks.contrast.data import ALPHAS, mnist
from benchmarks.floors import ccpca_floor, describe_ceilings
from benchmarks.timing import RESULTS, machine, markdown_table, milliseconds, ratio, shape_name
from fcl_ext import CCPCA

CLUSTERS = 10
SHAPES = [*((n, d) for d in (10, 100) for n in (10**5, 10**6, 10**7)), (300, 20_000)]


def problems(root: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    pixels, labels = (each.numpy() for each in mnist(root))
    yield "MNIST", pixels.astype(np.float32), labels
    yield "MNIST, as bytes", pixels, labels
    rng = np.random.default_rng(0)
    for n, d in SHAPES:
        yield "uniform", rng.random((n, d), np.float32), rng.integers(CLUSTERS, size=n)


def row(name: str, x: np.ndarray, y: np.ndarray) -> list[str]:
    seconds = min(repeat(lambda: CCPCA().fit(x, y), number=1, repeat=3 if x.size <= 10**7 else 1))
    varying = x.shape[1] if name == "uniform" else np.count_nonzero(x.max(0) > x.min(0))
    floor = ccpca_floor(len(x), varying, CLUSTERS * len(ALPHAS))
    cells = [shape_name(*x.shape), name, milliseconds(seconds), ratio(seconds, floor)]
    print(*cells, flush=True)
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_root", type=Path, help="where MNIST is, or is downloaded to")
    table = [row(*problem) for problem in problems(parser.parse_args().data_root)]
    (RESULTS / "contrast_scale.md").write_text(
        f"# Whole CCPCA fits\n\n`python -m benchmarks.contrast.scale DATA_ROOT`; {machine()}.\n"
        "Ten clusters and 40 values of α, in float32; bytes are worked on in float64.\n"
        f"{describe_ceilings()}\n\n" + markdown_table(["shape", "data", "ms", "over floor"], table)
    )


if __name__ == "__main__":
    main()
