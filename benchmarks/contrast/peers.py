"""One ccPCA sweep beside the `ccpca` and `contrastive` packages: Table 1 of ccPCA's supplement.

Needs `pip install ccpca contrastive`.
"""

from functools import partial
from importlib.metadata import version
from timeit import timeit

import numpy as np
import torch

from benchmarks.contrast.data import ALPHAS, SHAPES, uniform
from benchmarks.timing import (
    RESULTS,
    machine,
    markdown_table,
    milliseconds,
    shape_name,
    time_in_turn,
)


def run_ccpca(target: np.ndarray, rest: np.ndarray) -> None:
    import ccpca

    ccpca.CCPCA(n_components=1).fit(target, rest, n_alphas=40)


def run_contrastive(target: np.ndarray, rest: np.ndarray) -> None:
    import contrastive

    # Its grid is 0 and n_alphas more, from which it picks a few by clustering.
    contrastive.CPCA().fit_transform(np.vstack([target, rest]), rest, n_alphas=39)


PEERS = {"ccpca": run_ccpca, "contrastive": run_contrastive}


def row(n: int, d: int) -> list[str]:
    sets = uniform(n, d)
    (ours,) = time_in_turn({"ours": partial(torch.ops.fcl.ccpca, *sets, ALPHAS)}, rounds=5).values()
    cells = [shape_name(n, d), milliseconds(ours)]
    for name, run in PEERS.items():
        if name == "contrastive" and d >= 1000 and n > 100:  # Each would take minutes.
            cells.append("not run")
        else:
            cells.append(
                milliseconds(timeit(partial(run, *(each.numpy() for each in sets)), number=1))
            )
    print(*cells, flush=True)
    return cells


def main() -> None:
    for run in PEERS.values():
        run(*(each.numpy() for each in uniform(50, 5)))  # Loads libraries.
    header = ["n × d", "fcl-ext", *(f"{name} {version(name)}" for name in PEERS)]
    (RESULTS / "contrast_peers.md").write_text(
        "# One ccPCA sweep, beside other packages\n\n"
        f"`python -m benchmarks.contrast.peers`; {machine()}.\n"
        "Milliseconds for 40 values of α on uniform float32 rows, half of them the cluster. The\n"
        "other packages run once.\n\n" + markdown_table(header, [row(*shape) for shape in SHAPES])
    )


if __name__ == "__main__":
    main()
