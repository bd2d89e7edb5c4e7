"""Times the loss, forward and backward, on each back end and in plain PyTorch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from fcl_ext.doctor import plain
from fcl_ext.doctor.clock import time_in_turn
from fcl_ext.doctor.problems import Problem
from fcl_ext.loss import FisherLoss
from fcl_ext.ops import backend
from fcl_ext.ops.arguments import MARGIN, REG

_EVERYWHERE = [
    ("logdet", Problem((128, 32))),
    ("logdet", Problem((128, 128))),
    ("margin", Problem((128, 32))),
    ("margin", Problem((128, 128))),
    ("logdet", Problem((256, 128), views=6)),
    ("logdet", Problem((4096, 128), views=1, classes=100)),
    ("logdet", Problem((512, 512))),
    ("logdet", Problem((128, 2048))),
]
_ON_ACCELERATORS = [
    ("logdet", Problem((4096, 256))),
    ("margin", Problem((1024, 512))),
    ("logdet", Problem((256, 2048), views=6)),
    ("logdet", Problem((2048, 2048))),
    ("logdet", Problem((1024, 8192))),
]


@dataclass(frozen=True)
class Timing:
    """``seconds`` has "torch", and "native" and "plain" where those can take the problem."""

    objective: str
    size: str
    seconds: dict[str, float]


def time_all(device: torch.device) -> Iterator[Timing]:
    for objective, problem in _EVERYWHERE + _ON_ACCELERATORS * (device.type != "cpu"):
        steps = rivals(objective, problem, device)
        yield Timing(objective, str(problem), time_in_turn(steps, rounds=5, seconds_per_turn=0.02))


def rivals(
    objective: str, problem: Problem, device: torch.device
) -> dict[str, Callable[[], Sequence[Tensor]]]:
    """Each gives the views' gradients, and returns once the device has finished."""
    views, labels = problem.draw(torch.float32)
    views = [view.to(device).requires_grad_() for view in views]
    labels = None if labels is None else labels.to(device)

    def step(loss: Callable[[], Tensor]) -> Sequence[Tensor]:
        gradients = torch.autograd.grad(loss(), views)
        if device.type != "cpu":
            torch.accelerator.synchronize(device)
        return gradients

    ours = partial(FisherLoss(objective=objective), *views, labels=labels)

    def step_on(forced: str | None) -> Sequence[Tensor]:
        with backend.forced(forced):
            return step(ours)

    steps: dict[str, Callable[[], Sequence[Tensor]]] = {}
    if not backend.missing_kernels(device):
        with backend.forced(None):
            steps[backend.choose(views, labels, objective == "margin")] = partial(step_on, None)
    steps["torch"] = partial(step_on, "torch")
    rival = _plain_loss(objective, problem, views, labels)
    # On a device without eigh, such as Apple's, plain PyTorch has no margin loss.
    with suppress(NotImplementedError):
        step(rival)
        steps["plain"] = partial(step, rival)
    return steps


def _plain_loss(
    objective: str, problem: Problem, views: list[Tensor], labels: Tensor | None
) -> Callable[[], Tensor]:
    if objective == "margin":
        return lambda: plain.margin_loss(views[0], views[1], REG, MARGIN)
    classes = problem.classes or len(views[0])
    labels = torch.arange(classes, device=views[0].device) if labels is None else labels
    repeated = labels.repeat(len(views))
    if len(views) == 1:
        return lambda: plain.logdet_loss(views[0], repeated, classes, REG)
    return lambda: plain.logdet_loss(torch.cat(views), repeated, classes, REG)
