"""The PyTorch that a ccPCA sweep is timed against: only the work that no sweep can skip.

It checks nothing, uses a fixed number of bins, and leaves out the variances and the choice of α.
"""

from collections.abc import Callable

import torch
from torch import Tensor

BINS = 50


def projections(target: Tensor, rest: Tensor, alphas: Tensor) -> Tensor:
    rows, size = torch.cat((target, rest)), len(target)
    # The clamp is for images, some of whose pixels never change.
    rows = (rows - rows.mean(0)).div_(rows.std(0, correction=0).clamp_min_(1e-12))
    others = rows[size:] - rows[size:].mean(0)
    whole, background = (each.T @ each / (len(each) - 1) for each in (rows, others))
    axes = torch.linalg.eigh(whole - alphas.view(-1, 1, 1) * background).eigenvectors[:, :, -1]
    return axes @ rows.T


def plain_sweep(
    target: Tensor, rest: Tensor, alphas: Tensor, project: Callable[..., Tensor] = projections
) -> Tensor:
    """Each α's overlap. Only ``project`` is worth compiling: the histograms get slower for it."""
    scores, size = project(target, rest, alphas), len(target)
    ranges = zip(scores.amin(1).tolist(), scores.amax(1).tolist(), strict=True)
    counts = [
        torch.histc(group, BINS, low, high)
        for (low, high), *groups in zip(ranges, scores[:, :size], scores[:, size:], strict=True)
        for group in groups
    ]
    return torch.stack(counts).view(-1, 2, BINS).amin(1).sum(1)
