"""A ccPCA sweep against eager and compiled PyTorch and this machine's ceilings, also on MNIST."""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from joblib import Memory
from torch import Tensor

from benchmarks.contrast.data import ALPHAS, mnist, uniform
from benchmarks.contrast.rival import plain_sweep, projections
from benchmarks.floors import ccpca_floor, describe_ceilings
from benchmarks.timing import (
    RESULTS,
    machine,
    markdown_table,
    milliseconds,
    ratio,
    shape_name,
    time_in_turn,
)

SHAPES = [(100, 10), (1_000, 100), (100_000, 10), (100_000, 100), (1_000, 1_000)]


def problems(root: Path) -> Iterator[tuple[str, Tensor, Tensor]]:
    for n, d in SHAPES:
        yield "uniform", *uniform(n, d)
    images, labels = mnist(root)
    middle = images.view(-1, 28, 28)[:, 9:19, 9:19]
    columns = {10: middle[:, 5], 100: middle.flatten(1), 1_000: images}
    for n, d in [*SHAPES, (len(images), 1_000)]:
        pixels, threes = columns[d][:n].float(), labels[:n] == 3
        yield "MNIST", pixels[threes], pixels[~threes]


def measure(name: str, n: int, d: int, target: Tensor, rest: Tensor) -> tuple[list[str], float]:
    """A row's cells without the floor, and our seconds."""
    torch.compiler.reset()
    calls = {
        "ours": torch.ops.fcl.ccpca,
        "eager": plain_sweep,
        "compiled": partial(plain_sweep, project=torch.compile(projections, dynamic=False)),
    }
    steps = {rival: partial(call, target, rest, ALPHAS) for rival, call in calls.items()}
    ours, *rivals = time_in_turn(steps, rounds=11 if d <= 100 else 1).values()
    ratios = (ratio(rival, ours) for rival in rivals)
    return [shape_name(n, d), name, milliseconds(ours), *ratios], ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_root", type=Path, help="where MNIST is, or is downloaded to")
    parser.add_argument("--cache", type=Path, help="keeps finished rows, so that a run can resume")
    args = parser.parse_args()
    cached, table = Memory(args.cache, verbose=0).cache(measure, ignore=["target", "rest"]), []
    for name, target, rest in problems(args.data_root):
        rows = torch.cat([target, rest])
        cells, seconds = cached(name, *rows.shape, target, rest)
        floor = ccpca_floor(len(rows), int((rows != rows[0]).any(0).sum()))
        table.append([*cells, ratio(seconds, floor)])
        print(*table[-1], flush=True)

    header = ["shape", "data", "ms", "against eager", "against compiled", "over floor"]
    (RESULTS / "contrast_floor.md").write_text(
        "# A ccPCA sweep against PyTorch and the hardware\n\n"
        f"`python -m benchmarks.contrast.floor DATA_ROOT`; {machine()}.\n"
        "PyTorch is [rival.py](../contrast/rival.py).\n"
        "Float32 and 40 values of α. On MNIST the cluster is the digit 3, and 10 or 100 columns "
        f"are pixels\nfrom the image's middle.\n{describe_ceilings()}\n\n"
        + markdown_table(header, table)
    )


if __name__ == "__main__":
    main()
