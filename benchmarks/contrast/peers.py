"""Times the `ccpca` and `contrastive` packages, once a cell, for benchmarks/contrast/table.py.

They take minutes, so each time is saved as it is measured, and a run takes up the missing ones.
"""

import argparse
import json
import time
from importlib.metadata import version

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks.contrast.data import SHAPES, uniform
from benchmarks.timing import RESULTS, machine

CACHE = RESULTS / "contrast_peers.json"


def run_ccpca(target: np.ndarray, rest: np.ndarray) -> None:
    import ccpca

    ccpca.CCPCA(n_components=1).fit(target, rest, n_alphas=40)


def run_contrastive(target: np.ndarray, rest: np.ndarray) -> None:
    import contrastive

    # Its grid is 0 and n_alphas more, from which it picks a few by clustering.
    contrastive.CPCA().fit_transform(np.vstack([target, rest]), rest, n_alphas=39)


PEERS = {"ccpca": run_ccpca, "contrastive": run_contrastive}


def cell(peer: str, n: int, d: int, threads: int) -> str:
    return f"{peer}, {n} x {d}, {threads} threads"


def load() -> dict:
    return json.loads(CACHE.read_text()) if CACHE.exists() else {"seconds": {}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--most-features", type=int, default=1000, help="skip wider cells")
    parser.add_argument("--seconds", type=float, default=np.inf, help="start no cell after this")
    options = parser.parse_args()
    cache = load() | {"machine": machine(), "versions": {peer: version(peer) for peer in PEERS}}
    deadline = time.perf_counter() + options.seconds
    RESULTS.mkdir(exist_ok=True)
    for peer, run in PEERS.items():
        run(*(each.numpy() for each in uniform(50, 5)))
        for n, d in sorted(SHAPES, key=lambda shape: shape[1]):
            name = cell(peer, n, d, options.threads)
            if name in cache["seconds"] or d > options.most_features:
                continue
            if time.perf_counter() > deadline:
                return
            parts = [each.numpy() for each in uniform(n, d)]
            with threadpool_limits(options.threads):
                start = time.perf_counter()
                run(*parts)
                cache["seconds"][name] = round(time.perf_counter() - start, 4)
            print(name, cache["seconds"][name], flush=True)
            CACHE.write_text(json.dumps(cache, indent=1) + "\n")


if __name__ == "__main__":
    main()
