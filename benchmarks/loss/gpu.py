"""What `fcl doctor` leaves out on a GPU: graphs, batches, harder rivals, and the handover."""

import argparse
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from itertools import product
from types import ModuleType
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from torch import Tensor
from torch.profiler import ProfilerActivity, profile

from benchmarks.loss.embeddings import random_views, trained_views
from benchmarks.loss.rivals import fisher_loss
from benchmarks.timing import markdown_table, ratio, shape_name, time_in_turn
from fcl_ext.doctor import speed
from fcl_ext.doctor.problems import Problem
from fcl_ext.ops import backend

Step = Callable[[], tuple[Tensor, ...]]

SHAPES = [(128, 128), (64, 128, 32), (64, 256, 128)]
OBJECTIVES = ("margin", "logdet")
RIVALS = ["eager", "compiled", "CuPy"]
CALLS_PER_WAIT = 10


def step_of(loss: Callable[..., Tensor], views: Tensor) -> Step:
    z1, z2 = (view.clone().requires_grad_() for view in views)
    ones = views.new_ones(views.shape[1:-2])
    return lambda: torch.autograd.grad(loss(z1, z2), (z1, z2), ones)


def with_eigh_of(arrays: ModuleType) -> Callable[..., Tensor]:
    """The rival on another library's eigh. Before 2.12, torch's loops over a batch."""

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
        with patch.object(torch.linalg, "eigvalsh", Eigenvalues.apply):
            return fisher_loss(z1, z2, objective="margin")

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


def against_rivals(views: Tensor, objective: str, arrays: ModuleType | None) -> list[str]:
    ours = partial(torch.ops.fcl.fisher_loss, objective=objective)
    plain = partial(fisher_loss, objective=objective)
    torch.compiler.reset()
    losses = {"ours": ours, "eager": plain, "compiled": torch.compile(plain, dynamic=False)}
    if arrays is not None and objective == "margin":
        losses["CuPy"] = with_eigh_of(arrays)
    steps: dict[str, Any] = {name: step_of(loss, views) for name, loss in losses.items()}
    # Only the torch back end's eigh cannot be captured.
    if views.is_cuda and (objective != "margin" or is_native(views, objective)):
        steps["replay"] = replay_of(ours, views)
    times = microseconds(steps, views.device.type)
    return [
        *(f"{times[name]:.0f}" if name in times else "-" for name in ["ours", "replay", *RIVALS]),
        ratio(min(times[name] for name in RIVALS if name in times), times["ours"]),
        str(count_launches(steps["ours"])) if views.is_cuda else "-",
    ]


def is_native(views: Tensor, objective: str) -> bool:
    return backend.choose(views.unbind(), None, objective == "margin") == "native"


def at_the_handover(objective: str, rows: int, device: torch.device) -> list[str]:
    """Both back ends on the widest views that the kernels take. Near 1×, the limit suits a card."""
    room = torch.empty(2, rows, rows, device=device)
    width = max(d for d in range(1, rows + 1) if is_native(room[..., :d], objective))
    seconds = time_in_turn(speed.rivals(objective, Problem((rows, width)), device))
    native, other = seconds["native"], seconds["torch"]
    times = (f"{1e6 * each:.0f}" for each in (native, other))
    return [shape_name(rows, width), objective, *times, ratio(other, native)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--without-gpu", action="store_true", help="try this script on the CPU")
    if parser.parse_args().without_gpu:
        device, arrays, shapes, rows = torch.device("cpu"), np, [(2, 16, 8)], 16
    else:
        device, shapes, rows = torch.device("cuda", torch.cuda.current_device()), SHAPES, 512
        arrays = import_module("cupy") if find_spec("cupy") else None

    print("Microseconds in float32, forward and backward\n")
    header = ["shape", "objective", "native", "torch", "torch / native"]
    print(markdown_table(header, [at_the_handover(each, rows, device) for each in OBJECTIVES]))

    cases = [(shape, "random", random_views(*shape)) for shape in shapes]
    cases.insert(1, (shapes[0], "trained", trained_views(*shapes[0], steps=100)))
    header = ["shape", "views", "objective", "fcl-ext", "in a graph", *RIVALS]
    print(markdown_table([*header, "best rival / fcl-ext", "launches"], []), end="")
    # Row by row, so that a run cut short still leaves its figures.
    for (shape, kind, views), objective in product(cases, OBJECTIVES):
        figures = against_rivals(views.to(device), objective, arrays)
        print(f"| {' | '.join([shape_name(*shape), kind, objective, *figures])} |", flush=True)


if __name__ == "__main__":
    main()
