"""The time of the Fisher loss, forward and backward, against plain PyTorch."""

import argparse
from collections.abc import Callable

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


def steps_for(views: Tensor, compiled: Callable[..., Tensor], **options: object) -> dict[str, Step]:
    losses = {
        "native": torch.ops.fcl.fisher_loss,
        "eager": reference.fisher_loss,
        "compiled": compiled,
    }
    return {name: step_of(loss, views, **options) for name, loss in losses.items()}


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1e3:.{3 if seconds < 1 else 4}g}"


def speed_up(times: dict[str, float]) -> str:
    return f"{min(times['eager'], times['compiled']) / times['native']:.1f}×"


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    speed, others = [], []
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

    square = step_of(reference.fisher_loss, views, objective="margin", row_span=False)
    seconds = time_in_turn({"square": square}, 3)["square"]
    speed.append([name, "trained, d × d form", f"{MARGIN:g}", "", milliseconds(seconds), "", ""])

    rivals = ["native", "eager", "compiled"]
    sections = [
        f"From `benchmarks/fisher.py`. {machine()}.",
        "Forward and backward in float32. Ratios are to the faster of eager and compiled.\n",
        "Milliseconds with `margin`:\n",
        markdown_table(["shape", "embeddings", "margin", *rivals, "speed-up"], speed),
        "The other objectives:\n",
        markdown_table(["shape", "embeddings", *SMOOTH], others),
    ]
    (RESULTS / "fisher.md").write_text("\n".join(sections))


if __name__ == "__main__":
    main()
