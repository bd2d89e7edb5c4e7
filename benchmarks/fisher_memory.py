"""Peak memory of the Fisher loss, forward and backward, against plain PyTorch. Needs glibc."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import torch
from embeddings import random_views
from fisher import MARGINS, SHAPES, Step, step_of, steps_for
from resident_memory import peak_growth
from timing import RESULTS, machine, markdown_table

from fcl_ext import reference

# Makes malloc return each block of a page or more at once, so that none is reused unseen.
UNPOOLED = {"MALLOC_MMAP_THRESHOLD_": "4096", "MALLOC_TRIM_THRESHOLD_": "0"}


def peak_megabytes(step: Step) -> str:
    step()
    # A new thread starts with no workspace kept from earlier calls.
    with ThreadPoolExecutor(1) as thread:
        return f"{thread.submit(peak_growth, step).result() / 1e6:.1f}"


def main() -> None:
    if any(os.environ.get(name) != value for name, value in UNPOOLED.items()):
        os.execve(sys.executable, sys.orig_argv, {**os.environ, **UNPOOLED})
    rows, options = [], {"objective": "margin", "margin": MARGINS[-1]}
    for shape in SHAPES:
        torch.compiler.reset()
        compiled = torch.compile(reference.fisher_loss, fullgraph=True, dynamic=False)
        views, name = random_views(*shape), " × ".join(map(str, shape))
        rows.append([name, *map(peak_megabytes, steps_for(views, compiled, **options).values())])
    square = step_of(reference.fisher_loss, views, row_span=False, **options)
    rows.append([f"{name}, d × d form", "", peak_megabytes(square), ""])
    for n, d in [(10240, 128), (128, 20480)]:
        losses = torch.ops.fcl.fisher_loss, reference.fisher_loss
        steps = [step_of(loss, random_views(n, d), **options) for loss in losses]
        rows.append([f"{n} × {d}", *map(peak_megabytes, steps), ""])

    title = (
        f"From `benchmarks/fisher_memory.py`. {machine()}.\n"
        "Peak megabytes with `margin` in float32: workspaces and gradients, but not the inputs."
    )
    table = markdown_table(["shape", "native", "eager", "compiled"], rows)
    (RESULTS / "fisher_memory.md").write_text(f"{title}\n\n{table}")


if __name__ == "__main__":
    main()
