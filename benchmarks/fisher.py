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
from fcl_ext._arguments import MARGIN, OBJECTIVES

SHAPES = [(128, 32), (128, 128), (1024, 128), (64, 128, 32), (128, 2048)]

# The default margin holds most eigenvalues, and a narrow one takes another route.
MARGINS = [MARGIN, 1.0]
SMOOTH = OBJECTIVES[1:]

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


def steps_for(views: Tensor, compiled: Callable[..., Tensor], **options: object) -> dict[str, Step]:
    losses = {
        "native": torch.ops.fcl.fisher_loss,
        "eager": reference.fisher_loss,
        "compiled": compiled,
    }
    return {name: step_of(loss, views, **options) for name, loss in losses.items()}


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.3g}"


def speed_up(times: dict[str, float]) -> str:
    return f"{min(times['eager'], times['compiled']) / times['native']:.1f}×"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    speed, others, memory = [], [], []
    for shape in SHAPES:
        torch.compiler.reset()
        compiled = torch.compile(reference.fisher_loss, fullgraph=True, dynamic=False)
        name = " × ".join(map(str, shape))
        for kind, views in [("random", random_views(*shape)), ("trained", trained_views(*shape))]:
            for margin in MARGINS:
                times = time_in_turn(steps_for(views, compiled, objective="margin", margin=margin))
                speed.append(
                    [name, kind, f"{margin:g}", *map(milliseconds, times.values()), speed_up(times)]
                )
                print(*speed[-1], flush=True)
            smooth = [time_in_turn(steps_for(views, compiled, objective=each)) for each in SMOOTH]
            others.append(
                [name, kind, *(f"{milliseconds(t['native'])} ms, {speed_up(t)}" for t in smooth)]
            )
        steps = steps_for(views, compiled, objective="margin", margin=MARGIN)
        memory.append([name, *(f"{peak_megabytes(step):.1f}" for step in steps.values())])

    square = step_of(reference.fisher_loss, views, objective="margin", row_span=False)
    seconds = time_in_turn({"square": square}, 3)["square"]
    speed.append([name, "trained, d × d form", f"{MARGIN:g}", "", milliseconds(seconds), "", ""])
    memory.append([f"{name}, d × d form", "", f"{peak_megabytes(square):.1f}", ""])

    rivals = ["native", "eager", "compiled"]
    sections = [
        f"From `benchmarks/fisher.py`. {machine()}.",
        "Forward and backward in float32. Ratios are to the faster of eager and compiled.\n",
        "Milliseconds with `margin`:\n",
        markdown_table(["shape", "embeddings", "margin", *rivals, "speed-up"], speed),
        "The other objectives:\n",
        markdown_table(["shape", "embeddings", *SMOOTH], others),
        "Peak megabytes with `margin`, gradients included:\n",
        markdown_table(["shape", *rivals], memory),
    ]
    (RESULTS / "fisher.md").write_text("\n".join(sections))


if __name__ == "__main__":
    main()
