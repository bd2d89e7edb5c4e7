"""The time of the Fisher loss, forward and backward, against plain PyTorch."""

import argparse
from collections.abc import Callable
from itertools import product

import torch
from torch import Tensor

from benchmarks.floors import describe_ceilings, loss_floor
from benchmarks.loss import rivals
from benchmarks.loss.embeddings import random_views, trained_views
from benchmarks.timing import (
    RESULTS,
    machine,
    markdown_table,
    milliseconds,
    ratio,
    shape_name,
    time_in_turn,
)
from fcl_ext.ops.arguments import MARGIN, OBJECTIVES

SHAPES = [(128, 32), (128, 128), (1024, 128), (64, 128, 32), (128, 2048)]

# The default margin holds most eigenvalues, and a narrow one takes another route.
SETTINGS = {
    "margin": {"objective": "margin", "margin": MARGIN},
    "margin=1": {"objective": "margin", "margin": 1.0},
    **{objective: {"objective": objective} for objective in OBJECTIVES[1:]},
}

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
        "eager": rivals.fisher_loss,
        "compiled": compiled,
    }
    return {name: step_of(loss, views, **options) for name, loss in losses.items()}


def compiled_rival() -> Callable[..., Tensor]:
    torch.compiler.reset()
    return torch.compile(rivals.fisher_loss, fullgraph=True, dynamic=False)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    rows = []
    for shape in SHAPES:
        compiled = compiled_rival()
        kinds = {"random": random_views(*shape), "trained": trained_views(*shape)}
        for (setting, options), (kind, views) in product(SETTINGS.items(), kinds.items()):
            steps = steps_for(views, compiled, **options)
            ours, *others = time_in_turn(steps, rounds=15, seconds_per_turn=0.025).values()
            ratios = *(ratio(rival, ours) for rival in others), ratio(ours, loss_floor(*shape))
            rows.append([shape_name(*shape), setting, kind, milliseconds(ours), *ratios])
            print(*rows[-1], flush=True)
    ratios = ["against eager", "against compiled", "over floor"]
    (RESULTS / "fisher.md").write_text(
        f"# The Fisher loss against PyTorch\n\n`python -m benchmarks.loss.fisher`; {machine()}.\n"
        f"Forward and backward in float32.\n{describe_ceilings()}\n"
        f"At {shape_name(*shape)} the rivals work in the rows' span.\n\n"
        + markdown_table(["shape", "objective", "embeddings", "ms", *ratios], rows)
    )


if __name__ == "__main__":
    main()
