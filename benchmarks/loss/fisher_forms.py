"""The default loss of many views and of labels, and the torch back end, against plain PyTorch."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from benchmarks.floors import ceilings
from benchmarks.timing import (
    RESULTS,
    machine,
    markdown_table,
    milliseconds,
    ratio,
    shape_name,
    time_in_turn,
)
from fcl_ext import FisherLoss
from fcl_ext.doctor.plain import logdet_loss
from fcl_ext.ops.backend import forced


class Case(NamedTuple):
    views: int
    shape: tuple[int, int]
    classes: int | None = None
    backend: str | None = None

    def __str__(self) -> str:
        shape = shape_name(*self.shape)
        return (
            f"{shape} with {self.classes} labels"
            if self.classes
            else f"{self.views} views of {shape}"
        )


NATIVE = [Case(6, (256, 128)), Case(6, (256, 2048)), Case(1, (4096, 128), 100)]
NATIVE += [Case(1, (1_000_000, 32), 10), Case(1, (1024, 2048), 100)]
TORCH = [Case(2, shape, backend="torch") for shape in [(128, 32), (2048, 1024), (512, 4096)]]
TORCH += [Case(6, (512, 512), backend="torch"), Case(1, (4096, 128), 100, "torch")]


def steps_for(case: Case) -> dict[str, Callable[[], object]]:
    torch.manual_seed(0)
    samples = case.shape[0]
    z = torch.randn(case.shape) + 0.5 * torch.randn(case.views, *case.shape)
    labels = torch.randint(case.classes, (samples,)) if case.classes else None
    views, criterion = [view.clone().requires_grad_() for view in z], FisherLoss()
    # The rival gets its views stacked and labelled for nothing.
    stacked = z.flatten(0, 1).requires_grad_()
    classes = torch.arange(samples).repeat(case.views) if labels is None else labels

    def ours() -> tuple[Tensor, ...]:
        with forced(case.backend):
            return torch.autograd.grad(criterion(views, labels=labels), views)

    def plain() -> tuple[Tensor, ...]:
        return torch.autograd.grad(logdet_loss(stacked, classes, case.classes or samples), stacked)

    return {"ours": ours, "plain": plain}


def row(case: Case) -> list[str]:
    steps = steps_for(case)
    found, expected = (torch.cat(step()) for step in steps.values())
    assert (found - expected).norm() < 1e-2 * expected.norm(), "the rivals do different jobs"
    ours, plain = time_in_turn(steps, rounds=11, seconds_per_turn=0.1).values()
    cells = [
        str(case),
        case.backend or "native",
        *map(milliseconds, (ours, plain)),
        ratio(plain, ours),
    ]
    print(*cells, flush=True)
    return cells


def main() -> None:
    ceilings()  # Wakes the threads.
    (RESULTS / "fisher_forms.md").write_text(
        "# Many views, labels and the torch back end\n\n"
        f"`python -m benchmarks.loss.fisher_forms`; {machine()}.\n"
        "Forward and backward in float32, with the default settings and random labels.\n\n"
        + markdown_table(
            ["input", "back end", "ms", "plain, ms", "speed-up"], map(row, NATIVE + TORCH)
        )
    )


if __name__ == "__main__":
    main()
