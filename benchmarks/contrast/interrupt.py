"""The longest that Ctrl-C can wait in large contrast jobs: the widest gap between timer signals."""

import signal
import time
from collections.abc import Callable

import numpy as np
import torch

from benchmarks.timing import RESULTS, machine, markdown_table
from fcl_ext import CCPCA


def longest_wait(job: Callable[[], object]) -> list[str]:
    handled = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: handled.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    job()
    signal.setitimer(signal.ITIMER_REAL, 0)
    handled.append(time.perf_counter())
    return [f"{handled[-1] - handled[0]:.1f}", f"{np.diff(handled).max():.1f}"]


def main() -> None:
    rows = np.random.default_rng(0).normal(size=(3000, 30_000))
    a, b = (torch.from_numpy(part).cov() for part in np.split(rows[:, :8000], 2, axis=1))
    alphas, labels = torch.tensor([0, 1, 3, 10.0]), np.arange(len(rows)) % 2
    sweep = torch.ops.fcl.cpca_sweep
    jobs = {
        "`CCPCA`, 3,000 × 30,000": lambda: CCPCA(alphas=alphas).fit(rows, labels),
        "`cpca_sweep`, d = 3,000, k = 1": lambda: sweep(a, b, alphas),
        "the same, k = 2": lambda: sweep(a, b, alphas, 2),
        "the same, k = 10": lambda: sweep(a, b, alphas, 10),
    }
    table = [[name, *longest_wait(job)] for name, job in jobs.items()]
    (RESULTS / "contrast_interrupt.md").write_text(
        f"# The wait after Ctrl-C\n\n`python -m benchmarks.contrast.interrupt`; {machine()}.\n"
        "Seconds, in float64, with four values of α.\n\n"
        + markdown_table(["job", "whole job", "longest wait"], table)
    )


if __name__ == "__main__":
    main()
