"""How the time of the Fisher loss, forward and backward, grows with ten times the size."""

import torch

from benchmarks.floors import describe_ceilings, loss_floor
from benchmarks.loss import rivals
from benchmarks.loss.embeddings import random_views
from benchmarks.loss.fisher import SETTINGS, step_of
from benchmarks.timing import (
    RESULTS,
    machine,
    markdown_table,
    milliseconds,
    ratio,
    shape_name,
    time_in_turn,
)

OPTIONS = SETTINGS["margin=1"]
TENFOLD = [
    [(128, 32), (1280, 32)],
    [(1024, 128), (10240, 128), (102400, 128)],
    [(64, 128, 32), (64, 1280, 32)],
    [(128, 2048), (128, 20480)],
]


def main() -> None:
    rows = []
    for shapes in TENFOLD:
        before = None
        for shape in shapes:
            losses = {"ours": torch.ops.fcl.fisher_loss, "eager": rivals.fisher_loss}
            steps = {
                name: step_of(loss, random_views(*shape), **OPTIONS)
                for name, loss in losses.items()
            }
            ours, eager = time_in_turn(steps, rounds=5).values()
            ratios = ratio(eager, ours), ratio(ours, loss_floor(*shape))
            rows.append(
                [
                    shape_name(*shape),
                    milliseconds(ours),
                    ratio(ours, before) if before else "",
                    *ratios,
                ]
            )
            before = ours
    (RESULTS / "fisher_scale.md").write_text(
        "# The Fisher loss at ten times the size\n\n"
        f"`python -m benchmarks.loss.fisher_scale`; {machine()}.\n"
        f"Forward and backward in float32, with `margin=1`.\n{describe_ceilings()}\n\n"
        + markdown_table(["shape", "ms", "growth", "against eager", "over floor"], rows)
    )


if __name__ == "__main__":
    main()
