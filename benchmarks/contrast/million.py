"""`fcl contrast` on a million cells in an .h5ad, with less memory than the matrix. Needs Linux."""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import psutil

from benchmarks.contrast.sparse_data import blocks
from benchmarks.timing import markdown_table, shape_name, write

GENES, DENSITY = 20_000, 0.015


def write_cells(path: Path, rows: int) -> None:
    labels = []
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(partial := path.with_suffix(".partial"), "w") as file:
        anndata.io.write_elem(file, "/", anndata.AnnData())
        for block, own in blocks(rows, GENES, density=DENSITY):
            if labels:
                anndata.io.sparse_dataset(file["X"]).append(block)
            else:
                anndata.io.write_elem(file, "X", block)
            labels.append(own)
        kinds = pd.Categorical.from_codes(np.concatenate(labels) % 4, list("ABCD"))
        obs = pd.DataFrame({"lineage": kinds}, [f"cell{at}" for at in range(rows)])
        anndata.io.write_elem(file, "obs", obs)
        anndata.io.write_elem(file, "var", pd.DataFrame(index=[f"g{at}" for at in range(GENES)]))
    partial.rename(path)


def run_capped(command: list[str], cap: int) -> tuple[float, float, int]:
    """Seconds on the clock and of the processor, and the most private memory that was resident."""
    start, peak = time.perf_counter(), 0
    # Arrow's own allocator reserves a gigabyte that it never touches, which the cap would count.
    process = psutil.Popen(command, env=os.environ | {"ARROW_DEFAULT_MEMORY_POOL": "system"})
    process.rlimit(psutil.RLIMIT_DATA, (cap, cap))
    while process.poll() is None:
        memory = process.memory_info()
        peak = max(peak, memory.rss - memory.shared)
        time.sleep(0.05)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--cap", type=float, default=2.2, help="in GB")
    parser.add_argument("--cache", type=Path, help="a folder that keeps the file")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = (args.cache or Path(folder)) / f"cells_{args.rows}.h5ad"
        if not path.exists():
            write_cells(path, args.rows)
        command = f"-m fcl_ext contrast {path} --label lineage --out {folder}/out".split()
        seconds, work, peak = run_capped([sys.executable, *command], int(args.cap * 1e9))
        clusters = json.loads(Path(folder, "out", "summary.json").read_bytes())["clusters"]
        with h5py.File(path) as file:
            size = sum(part.nbytes for part in file["X"].values())
    held = sum(cluster["verdict"] == "holds" for cluster in clusters)
    header = ["cells × genes", "matrix, GB", "cap, GB", "peak, GB", "seconds", "processor seconds"]
    sizes = (f"{each / 1e9:.2f}" for each in (size, args.cap * 1e9, peak))
    row = [shape_name(args.rows, GENES), *sizes, f"{seconds:,.0f}", f"{work:,.0f}"]
    write(
        "contrast_million",
        "A million cells through the command",
        f"""\
One run of `fcl contrast cells.h5ad --label lineage`, with its verdicts and its page. The cells
are those of [the sparse benchmark](contrast_sparse.md), with about {GENES * DENSITY:.0f} genes
seen in each. Their twenty kinds are merged into four lineages.

The cap is `RLIMIT_DATA`, which bounds all that the process allocates, its libraries' data
included. The peak is the resident part of that. The matrix is mapped from a temporary file. The
system may keep that file in its cache, which the cap does not bound, so the time is not that of
reading from a disk.""",
        markdown_table([*header, "clusters that hold"], [[*row, f"{held} of {len(clusters)}"]]),
    )


if __name__ == "__main__":
    main()
