"""The loss, forward and backward, against plain PyTorch on a GPU. Prints one table."""

import argparse
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from embeddings import random_views, trained_views
from timing import markdown_table, time_in_turn
from torch import Tensor
from torch.profiler import ProfilerActivity, profile

from fcl_ext import reference

Step = Callable[[], tuple[Tensor, ...]]

# Each of these is timed against the compiled reference too, which takes a while to compile.
HEADLINE = [(128, 128), (64, 128, 32), (64, 256, 128)]
# A wide input, and both sides of each switch: to global memory on an H100, and to the libraries.
FURTHER = [(128, 2048), (512, 132), (512, 133), (512, 256), (512, 257)]
RIVALS = ["eager", "compiled", "CuPy"]
CALLS_PER_WAIT = 10


def step_of(loss: Callable[..., Tensor], views: Tensor) -> Step:
    z1, z2 = (view.clone().requires_grad_() for view in views)
    ones = views.new_ones(views.shape[1:-2])
    return lambda: torch.autograd.grad(loss(z1, z2), (z1, z2), ones)


def with_eigh_of(arrays: ModuleType) -> Callable[..., Tensor]:
    """The reference on another library's eigh. Before 2.12, torch's loops over a batch."""

    class Eigenvalues(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, matrix: Tensor) -> Tensor:
            solution = arrays.linalg.eigh(arrays.from_dlpack(matrix.detach()))
            values, context.vectors = map(torch.from_dlpack, solution)
            return values

        @staticmethod
        def backward(context: Any, grad: Tensor) -> Tensor:
            return (context.vectors * grad[..., None, :]) @ context.vectors.mT

    def loss(z1: Tensor, z2: Tensor) -> Tensor:
        with patch.object(reference, "eigvalsh", Eigenvalues.apply):
            return reference.fisher_loss(z1, z2, objective="margin")

    return loss


def replay_of(loss: Callable[..., Tensor], views: Tensor) -> Callable[[], None]:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        step = step_of(loss, views)
        step()
    with torch.cuda.graph(graph, stream=stream):
        step()
    # The graph reads the step's inputs, which must therefore outlive it.
    return lambda _inputs=step: graph.replay()


def count_launches(step: Step) -> int:
    with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as trace:
        step()
        torch.cuda.synchronize()
    return sum(event.device_type == torch.autograd.DeviceType.CUDA for event in trace.events())


def microseconds(steps: dict[str, Callable[[], object]], device: str) -> dict[str, float]:
    def several(step: Callable[[], object]) -> None:
        for _ in range(CALLS_PER_WAIT):
            step()
        getattr(torch, device).synchronize()

    turns = {name: partial(several, step) for name, step in steps.items()}
    seconds = time_in_turn(turns, rounds=5, seconds_per_turn=0.02)
    return {name: 1e6 * each / CALLS_PER_WAIT for name, each in seconds.items()}


def measure(views: Tensor, objective: str, compiled: bool, arrays: ModuleType | None) -> list[str]:
    ours = partial(torch.ops.fcl.fisher_loss, objective=objective)
    plain = partial(reference.fisher_loss, objective=objective)
    steps: dict[str, Any] = {"ours": step_of(ours, views), "eager": step_of(plain, views)}
    if compiled:
        torch.compiler.reset()
        steps["compiled"] = step_of(torch.compile(plain, dynamic=False), views)
    if arrays is not None and objective == "margin":
        steps["CuPy"] = step_of(with_eigh_of(arrays), views)
    if views.is_cuda and min(views.shape[-2:]) <= 256:
        steps["replay"] = replay_of(ours, views)
    times = microseconds(steps, views.device.type)

    truth = torch.stack(step_of(plain, views.double())())
    errors = [
        (torch.stack(steps[name]()) - truth).norm() / truth.norm() for name in ("ours", "eager")
    ]
    return [
        *(f"{times[name]:.0f}" if name in times else "-" for name in ["ours", "replay", *RIVALS]),
        f"{min(times[name] for name in RIVALS if name in times) / times['ours']:.1f}×",
        str(count_launches(steps["ours"])) if views.is_cuda else "-",
        " / ".join(f"{error:.0e}" for error in errors),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--without-gpu", action="store_true", help="try this script on the CPU")
    if parser.parse_args().without_gpu:
        device, name, arrays, headline, further = "cpu", "No GPU", np, [(2, 16, 8)], [(8, 24)]
    else:
        device, name, headline, further = "cuda", torch.cuda.get_device_name(), HEADLINE, FURTHER
        arrays = import_module("cupy") if find_spec("cupy") else None

    cases = [(shape, "random", random_views(*shape)) for shape in headline + further]
    cases.insert(1, (headline[0], "trained", trained_views(*headline[0], steps=100)))
    header = ["shape", "views", "objective", "fcl-ext", "in a graph", *RIVALS]
    header += ["best rival / fcl-ext", "launches", "gradient error, ours / eager"]
    print(f"{name}, torch {torch.__version__}, float32, µs forward and backward\n")
    print(markdown_table(header, []), end="")
    # Row by row, so that a run cut short still leaves its figures.
    for shape, kind, views in cases:
        for objective in ("margin", "logdet"):
            figures = measure(views.to(device), objective, shape in headline, arrays)
            row = [" × ".join(map(str, shape)), kind, objective, *figures]
            print(f"| {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    main()
