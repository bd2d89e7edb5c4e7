"""How fast is generalized_eigh, from many tiny problems to one large, on each instruction set?"""

import argparse
import os
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import scipy.linalg
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

import fcl_ext
from benchmarks.loss import rivals
from benchmarks.loss.embeddings import random_views, step_of
from benchmarks.timing import (
    RESULTS,
    machine,
    markdown_table,
    milliseconds,
    ratio,
    shape_name,
    time_in_turn,
)
from fcl_ext.ops.library import usable_isas

generalized_eigh = torch.ops.fcl.generalized_eigh

SHAPES = [(100_000, 4, 4), (10_000, 16, 16), (256, 64, 64), (2000, 2000)]
TINY_VIEWS = 4096, 8, 4


def random_pencil(*shape: int, dtype: torch.dtype = torch.float32) -> tuple[Tensor, Tensor]:
    torch.manual_seed(0)
    a, root = torch.randn(2, *shape, dtype=dtype)
    return a + a.mT, root @ root.mT / shape[-1] + torch.eye(shape[-1])


def with_ties(b: Tensor, ties: int) -> Tensor:
    """An a whose eigenvalues against b are evenly spaced, but for some that are equal."""
    basis = torch.linalg.cholesky(b) @ torch.linalg.qr(torch.randn_like(b)).Q
    values = torch.arange(len(b)).clamp_min(ties - 1)
    return basis * values @ basis.T


def float32_column() -> list[str]:
    times = []
    for shape in SHAPES:
        pencil = random_pencil(*shape)
        solvers = {"ours": generalized_eigh, "torch": rivals.generalized_eigh}
        calls = {name: partial(solve, *pencil) for name, solve in solvers.items()}
        times.append(time_in_turn(calls, rounds=3 if len(shape) == 2 else 5))
    losses = {"ours": torch.ops.fcl.fisher_loss, "torch": rivals.fisher_loss}
    views = random_views(*TINY_VIEWS)
    times.append(time_in_turn({name: step_of(loss, views) for name, loss in losses.items()}))
    return [f"{ratio(t['torch'], t['ours'])} ({milliseconds(t['ours'])} ms)" for t in times]


def float32_table() -> str:
    columns = []
    for isa in usable_isas():
        # The instruction set is chosen at import.
        os.environ["FCL_EXT_ISA"] = isa
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            columns.append(process.submit(float32_column).result())
    jobs = [*(shape_name(*shape) for shape in SHAPES), f"The loss, {shape_name(*TINY_VIEWS)}"]
    return markdown_table(["job", *usable_isas()], zip(jobs, *columns, strict=True))


def float64_table() -> str:
    a, b = random_pencil(*SHAPES[-1], dtype=torch.float64)
    spectra, rows = {"random": a, "50 tied": with_ties(b, 50)}, []
    solvers = {
        "ours": generalized_eigh,
        "SciPy": partial(scipy.linalg.eigh, check_finite=False),
        "torch": rivals.generalized_eigh,
    }
    for threads in sorted({1, torch.get_num_threads()}):
        torch.set_num_threads(threads)
        for spectrum, a in spectra.items():
            with threadpool_limits(threads):
                calls = {name: partial(solve, a, b) for name, solve in solvers.items()}
                ours, *others = time_in_turn(calls, rounds=3).values()
            rows.append([spectrum, threads, milliseconds(ours), *(ratio(t, ours) for t in others)])
    return markdown_table(["eigenvalues", "threads", "ms", "against SciPy", "against torch"], rows)


def seconds_of_one_call(dtype: torch.dtype) -> str:
    pencil, start = random_pencil(3000, 3000, dtype=dtype), time.perf_counter()
    generalized_eigh(*pencil)
    return f"{time.perf_counter() - start:.1f} s"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    (RESULTS / "eigensolver.md").write_text(
        f"# The eigensolver\n\n`python -m benchmarks.loss.eigensolver`; {machine()}, "
        f"SciPy {scipy.__version__}.\n\n"
        "## Float32\n\nSpeed-ups over eager PyTorch, with our own time. The eigensolver runs "
        "forward only; the loss, which is `logdet`, forward and backward. In every column PyTorch "
        f"uses the processor's widest instructions.\n\n{float32_table()}\n"
        f"## Float64\n\nOne problem of {shape_name(*SHAPES[-1])}, with "
        f"{fcl_ext.build_info()['isa']}.\n\n{float64_table()}\n"
        "## The wait after Ctrl-C\n\nA call runs to its end. At 3,000 × 3,000 that takes "
        f"{seconds_of_one_call(torch.float32)} in float32 and "
        f"{seconds_of_one_call(torch.float64)} in float64.\n"
    )


if __name__ == "__main__":
    main()
