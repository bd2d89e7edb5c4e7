"""A ccPCA sweep against eager and compiled PyTorch and this machine's ceilings, also on MNIST."""

import argparse
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import torch
from contrast_data import ALPHAS, milliseconds, mnist, uniform
from timing import RESULTS, machine, markdown_table, time_in_turn
from torch import Tensor

from fcl_ext.contrast import _reference

SHAPES = [(100, 10), (1_000, 100), (100_000, 10), (100_000, 100), (1_000, 1_000)]


def ceilings() -> tuple[float, float]:
    """Multiply-adds and bytes a second, from a large product and a large sum."""
    square, long = torch.rand(2048, 2048), torch.rand(1 << 26)
    seconds = time_in_turn({"product": lambda: square @ square, "sum": long.sum}, rounds=3)
    return 2048**3 / seconds["product"], long.nbytes / seconds["sum"]


def multiply_adds(n: int, d: int) -> float:
    """The scatter, the projections of both passes, and a Cholesky factor for each α."""
    return n * d * d / 2 + len(ALPHAS) * (2 * n * d + d**3 / 6)


def problems(folder: Path) -> Iterator[tuple[str, Tensor, Tensor]]:
    for n, d in SHAPES:
        yield "uniform", *uniform(n, d)
    images, labels = map(torch.from_numpy, mnist(folder))
    middle = images.view(-1, 28, 28)[:, 9:19, 9:19].flatten(1)
    for name, pixels in ("MNIST, middle pixels", middle), ("MNIST", images):
        for n in 1_000, len(images):
            threes = labels[:n] == 3
            yield name, pixels[:n][threes].float(), pixels[:n][~threes].float()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mnist", type=Path, help="the folder of MNIST's four .gz files")
    parser.add_argument("--compiled", action="store_true", help="add torch.compile, for minutes")
    options = parser.parse_args()
    arithmetic, bandwidth = ceilings()
    table = []
    for name, target, rest in problems(options.mnist):
        rows = torch.cat([target, rest])
        n, d = rows.shape
        calls = {"ours": torch.ops.fcl.ccpca, "eager": _reference.ccpca}
        # With many columns the time is torch.linalg.eigh's, which compiling leaves as it is.
        if options.compiled and name == "uniform" and d <= 100:
            calls["compiled"] = torch.compile(_reference.ccpca, dynamic=False)
        rivals = {rival: partial(call, target, rest, ALPHAS) for rival, call in calls.items()}
        seconds = time_in_turn(rivals, rounds=9 if d <= 100 else 1)
        varying = int((rows != rows[0]).any(0).sum())
        floor = max(multiply_adds(n, varying) / arithmetic, 3 * rows.nbytes / bandwidth)
        ours = seconds["ours"]
        ratios = [
            f"{seconds[rival] / ours:.1f}×" if rival in seconds else "not run"
            for rival in ("eager", "compiled")
        ]
        times = milliseconds(ours), milliseconds(floor)
        table.append([name, f"{n:,} × {d:,}", *times, f"{ours / floor:.1f}×", *ratios])
        print(*table[-1], flush=True)

    flag = " --compiled" if options.compiled else ""
    header = ["data", "n × d", "ms", "floor, ms", "over floor", "against eager", "against compiled"]
    (RESULTS / "contrast_floor.md").write_text(
        "# A ccPCA sweep against PyTorch and the hardware\n\n"
        f"`python benchmarks/contrast_floor.py MNIST_FOLDER{flag}`; {machine()}.\n"
        "Float32 and 40 values of α; on MNIST the cluster is the digit 3. The floor is the longer\n"
        f"of nd²/2 + 40 (2nd + d³/6) multiply-adds at {arithmetic / 1e9:.0f} billion a second and "
        f"three reads of the rows\nat {bandwidth / 1e9:.0f} GB/s, both measured with torch. It "
        "leaves out the 40n histogram counts and the cost of a call.\n\n"
        + markdown_table(header, table)
    )


if __name__ == "__main__":
    main()
