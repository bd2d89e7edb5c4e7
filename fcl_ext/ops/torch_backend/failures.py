"""The native operators' errors, for CPU tensors. Other devices are not read, and get NaN."""

from collections.abc import Iterable
from functools import reduce

import torch
from torch import Tensor

from fcl_ext.ops.torch_backend.linalg import finite

SINGULAR = "S_W + reg * I is singular or overflows"


def raise_on_cpu(solved: Tensor, inputs: Iterable[Tensor], problem: str, advice: str) -> None:
    if not solved.is_cpu or solved.all():
        return
    # Inputs that are not finite give NaN, so that a gradient scaler can skip the step.
    failed = reduce(torch.logical_and, map(finite, inputs), ~solved).flatten().nonzero()
    if len(failed):
        place = f" in problem {failed[0, 0]} of the flattened batch" if solved.dim() else ""
        raise RuntimeError(f"{problem}, even in float64{place}{advice}")


def labels_in_range(labels: Tensor | None, num_classes: int) -> Tensor | bool:
    if labels is None:
        return True
    valid = labels >= 0 if num_classes < 0 else (labels >= 0) & (labels < num_classes)
    if labels.is_cpu and not valid.all():
        row = (~valid).nonzero()[0, 0]
        bound = "at least 0" if labels[row] < 0 else f"below num_classes={num_classes}"
        raise RuntimeError(f"labels must be {bound}, but got {labels[row]} in row {row}")
    return valid.all()


def check_weights(weights: Tensor | None) -> None:
    if weights is not None and weights.is_cpu and (weights < 0).any():
        row = (weights < 0).nonzero()[0, 0]
        raise RuntimeError(f"weights must be at least 0, but got {weights[row]:g} in row {row}")
