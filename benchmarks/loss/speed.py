"""The time and memory of the Fisher loss, forward and backward, against plain PyTorch."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from benchmarks.floors import ceilings, describe_ceilings, loss_floor
from benchmarks.loss import rivals
from benchmarks.loss.embeddings import Step, random_views, step_of, trained_views
from benchmarks.memory import peak_megabytes, unpooled
from benchmarks.timing import markdown_table, milliseconds, ratio, shape_name, time_in_turn, write
from fcl_ext import FisherLoss
from fcl_ext.doctor.plain import logdet_loss
from fcl_ext.ops.backend import forced

SHAPES = [(128, 32), (128, 128), (1024, 128), (64, 128, 32), (128, 2048), (2048, 2048)]
# The default margin holds most eigenvalues, and a narrow one takes another route.
MARGINS = [{"objective": "margin"}, {"objective": "margin", "margin": 1.0}]


class Form(NamedTuple):
    views: int
    shape: tuple[int, int]
    classes: int | None = None
    backend: str | None = None

    def __str__(self) -> str:
        shape = shape_name(*self.shape)
        if self.classes:
            return f"{shape} with {self.classes} labels"
        return f"{self.views} views of {shape}"


NATIVE = [Form(2, (10_240, 128)), Form(2, (102_400, 128)), Form(2, (128, 20_480))]
NATIVE += [Form(6, (256, 128)), Form(6, (256, 2048)), Form(1, (4096, 128), 100)]
NATIVE += [Form(1, (1_000_000, 32), 10), Form(1, (1024, 2048), 100)]
TORCH = [Form(2, shape, backend="torch") for shape in [(128, 32), (2048, 1024), (512, 4096)]]
TORCH += [Form(1, (4096, 128), 100, "torch")]


class Idle(torch.autograd.Function):
    """What any loss that is wired in Python costs."""

    @staticmethod
    def forward(ctx: Any, *views: Tensor) -> Tensor:
        ctx.gradients = tuple(map(Tensor.detach, views))
        return views[0].new_empty(())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        return ctx.gradients


def two_view_row(views: Tensor, **options: Any) -> list[str]:
    shape = views.shape[1:]
    torch.compiler.reset()
    compiled = torch.compile(rivals.fisher_loss, fullgraph=True, dynamic=False)
    losses = {"ours": torch.ops.fcl.fisher_loss, "eager": rivals.fisher_loss, "compiled": compiled}
    steps = {name: step_of(loss, views, **options) for name, loss in losses.items()}
    rounds = 15 if views.numel() < 1e6 else 5
    ours, *others = time_in_turn(steps, rounds, seconds_per_turn=0.03).values()
    setting = ", ".join(f"{name}={value}" for name, value in options.items()) or "defaults"
    ratios = *(ratio(rival, ours) for rival in others), ratio(ours, loss_floor(*shape))
    return [shape_name(*shape), setting, milliseconds(ours), *ratios]


def steps_of(form: Form) -> dict[str, Step]:
    torch.manual_seed(0)
    samples = form.shape[0]
    z = torch.randn(form.shape) + 0.5 * torch.randn(form.views, *form.shape)
    labels = torch.randint(form.classes, (samples,)) if form.classes else None
    if form.views == 2:
        plain = step_of(rivals.fisher_loss, z)
    else:
        # This rival gets its views stacked and labelled for nothing.
        classes = torch.arange(samples).repeat(form.views) if labels is None else labels
        loss = partial(logdet_loss, labels=classes, classes=form.classes or samples)
        plain = step_of(loss, z.flatten(0, 1)[None])
    ours = forced(form.backend)(step_of(FisherLoss(), z, labels=labels))
    return {"ours": ours, "plain": plain}


def form_row(form: Form) -> list[str]:
    steps = steps_of(form)
    found, expected = (torch.cat(step()) for step in steps.values())
    assert (found - expected).norm() < 1e-2 * expected.norm(), "the rivals do different jobs"
    rounds = 15 if found.numel() < 1e6 else 5
    ours, plain = time_in_turn(steps, rounds, seconds_per_turn=0.05).values()
    return [str(form), milliseconds(ours), ratio(plain, ours)]


def megabytes() -> list[list[str]]:
    return [list(map(peak_megabytes, steps_of(form).values())) for form in NATIVE]


def shown(make: Callable[..., list[str]], *arguments: Any, **options: Any) -> list[str]:
    print(*(row := make(*arguments, **options)), flush=True)
    return row


def main() -> None:
    ceilings()  # Wakes the threads.
    # Training on the CPU at the largest shape would take longer than all the timings.
    views = {
        shape: random_views(*shape) if shape == SHAPES[-1] else trained_views(*shape)
        for shape in SHAPES
    }
    pairs = [shown(two_view_row, each) for each in views.values()]
    pairs += [shown(two_view_row, views[128, 128], **options) for options in MARGINS]
    (idle,) = time_in_turn({"idle": step_of(Idle.apply, views[128, 128])}).values()
    native, twins = ([shown(form_row, form) for form in forms] for forms in (NATIVE, TORCH))
    header = ["input", "ms", "against eager"]
    write(
        "loss_speed",
        "The Fisher loss against PyTorch",
        f"Forward and backward in float32. {describe_ceilings()} An autograd function that does "
        f"nothing takes {milliseconds(idle)} ms.",
        "## Two views",
        f"The embeddings are trained ones, and at {shape_name(*SHAPES[-1])} random ones.",
        markdown_table(["shape", "settings", *header[1:], "against compiled", "over floor"], pairs),
        "## Large batches, many views and labels",
        "Random embeddings and labels, and the default settings. Memory is the peak beyond the "
        "inputs, with workspaces and the gradient.",
        markdown_table(
            [*header, "MB", "eager, MB"], map(list.__add__, native, unpooled(megabytes))
        ),
        "## The torch back end",
        markdown_table(header, twins),
    )


if __name__ == "__main__":
    main()
