"""Is any shape, objective or operator slower than eager PyTorch? Forward and backward, float32.

The shapes include both sides of each size at which the algorithm changes.
"""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from benchmarks.floors import describe_ceilings, loss_floor
from benchmarks.loss import rivals
from benchmarks.loss.embeddings import random_views
from benchmarks.timing import (
    markdown_table,
    milliseconds,
    ratio,
    shape_name,
    time_in_turn,
    write,
)
from fcl_ext import reference
from fcl_ext.ops.arguments import OBJECTIVES

SHAPES = [
    (4, 2),
    (4096, 8, 4),
    (128, 16),
    (128, 17),
    (16, 128),
    (128, 192),
    (128, 193),
    (512, 384),
    (512, 385),
    (1024, 1024),
    (65536, 32),
    (256, 8192),
]


def step(function: Callable[..., Tensor | tuple[Tensor, ...]], *inputs: Tensor) -> None:
    outputs = function(*inputs)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    leaves = [each for each in inputs if each.requires_grad]
    torch.autograd.grad(sum(output.sum() for output in outputs), leaves)


def compare(name: str, *inputs: Tensor, **options: object) -> dict[str, float]:
    sources = {"native": torch.ops.fcl, "plain": reference if "scatter" in name else rivals}
    steps = {
        rival: partial(step, partial(getattr(source, name), **options), *inputs)
        for rival, source in sources.items()
    }
    return time_in_turn(steps, rounds=9, seconds_per_turn=0.02)


def row(shape: tuple[int, ...]) -> list[str]:
    z1, z2 = (view.clone().requires_grad_() for view in random_views(*shape))
    times = [compare("fisher_loss", z1, z2, objective=objective) for objective in OBJECTIVES]
    times.append(compare("fisher_spectrum", z1, z2))
    if shape[-1] <= 1024:
        within, between = reference.scatter(z1.detach(), z2.detach())
        within = within + 1e-3 * torch.eye(shape[-1])
        times.append(compare("scatter", z1, z2))
        times.append(compare("class_scatter", z1, torch.arange(shape[-2]) % 10))
        times.append(compare("generalized_eigh", between.requires_grad_(), within.requires_grad_()))
    ratios = [ratio(each["plain"], each["native"]) for each in times]
    logdet = times[OBJECTIVES.index("logdet")]["native"]
    cells = [shape_name(*shape), milliseconds(logdet), ratio(logdet, loss_floor(*shape)), *ratios]
    print(*cells, flush=True)
    return cells + [""] * (8 - len(times))


def main() -> None:
    row(SHAPES[0])  # The first calls load libraries for longer than one turn lasts.
    operators = ["spectrum", "scatter", "class_scatter", "generalized_eigh"]
    header = ["shape", "logdet, ms", "over floor", *OBJECTIVES, *operators]
    write(
        "fisher_shapes",
        "Every operator on many shapes",
        "Speed-ups over eager PyTorch, forward and backward in float32. The rival of the scatter "
        f"matrices is `fcl_ext.reference`. {describe_ceilings()}",
        markdown_table(header, map(row, SHAPES)),
    )


if __name__ == "__main__":
    main()
