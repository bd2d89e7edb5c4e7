"""Time and peak memory of the Fisher loss, forward and backward, against plain PyTorch."""

import argparse
import ctypes
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch
from embeddings import random_views, trained_views
from timing import RESULTS, machine, markdown_table, time_in_turn
from torch import Tensor

from fcl_ext import reference
from fcl_ext._arguments import OBJECTIVES

SHAPES = [(128, 32), (128, 128), (1024, 128), (64, 128, 32), (128, 2048)]

Step = Callable[[], object]


def step_of(loss: Callable[..., Tensor], views: Tensor, **options: object) -> Step:
    z1, z2 = (view.clone().requires_grad_() for view in views)

    def step() -> object:
        value = loss(z1, z2, **options)
        return torch.autograd.grad(value.sum() if value.dim() else value, (z1, z2))

    return step


def peak_megabytes(step: Step) -> float:
    """The growth of resident memory, which unlike torch's counters sees native workspaces."""

    def status(field: str) -> int:
        return int(re.findall(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())[0])

    def measure() -> float:
        ctypes.CDLL(None).malloc_trim(0)
        Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
        before = status("VmRSS")
        step()
        return (status("VmHWM") - before) * 1024 / 1e6

    # A new thread starts with no workspace kept from earlier calls.
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(measure).result()


def steps_for(views: Tensor, objective: str, compiled: Callable[..., Tensor]) -> dict[str, Step]:
    losses = {
        "native": torch.ops.fcl.fisher_loss,
        "eager": reference.fisher_loss,
        "compiled": compiled,
    }
    return {name: step_of(loss, views, objective=objective) for name, loss in losses.items()}


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3g}"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    speed, others, memory = [], [], []
    for shape in SHAPES:
        torch.compiler.reset()
        compiled = torch.compile(reference.fisher_loss, fullgraph=True, dynamic=False)
        name = " × ".join(map(str, shape))
        for kind, views in [("random", random_views(*shape)), ("trained", trained_views(*shape))]:
            times = [time_in_turn(steps_for(views, each, compiled), 5) for each in OBJECTIVES]
            ratios = [f"{min(t['eager'], t['compiled']) / t['native']:.1f}×" for t in times]
            speed.append([name, kind, *map(milliseconds, times[0].values()), ratios[0]])
            cells = [
                f"{milliseconds(t['native'])} ms, {r}" for t, r in zip(times, ratios, strict=True)
            ]
            others.append([name, kind, *cells[1:]])
            print(*speed[-1], *cells[1:], flush=True)
        steps = steps_for(views, "margin", compiled)
        memory.append([name, *(f"{peak_megabytes(step):.1f}" for step in steps.values())])

    square = step_of(reference.fisher_loss, views, objective="margin", row_span=False)
    seconds = time_in_turn({"square": square}, 3)["square"]
    speed.append([name, "trained, d × d form", "", milliseconds(seconds), "", ""])
    memory.append([f"{name}, d × d form", "", f"{peak_megabytes(square):.1f}", ""])

    rivals = ["native", "eager", "compiled"]
    sections = [
        f"From `benchmarks/fisher.py`. {machine()}.",
        "Forward and backward in float32. Ratios are to the faster of eager and compiled.\n",
        "Milliseconds with `margin`:\n",
        markdown_table(["shape", "embeddings", *rivals, "speed-up"], speed),
        "The other objectives:\n",
        markdown_table(["shape", "embeddings", *OBJECTIVES[1:]], others),
        "Peak megabytes with `margin`, gradients included:\n",
        markdown_table(["shape", *rivals], memory),
    ]
    (RESULTS / "fisher.md").write_text("\n".join(sections))


if __name__ == "__main__":
    main()
